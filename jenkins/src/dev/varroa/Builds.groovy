package dev.varroa

/** The steps that return a run handle. */
class Builds implements Serializable {
    private static final long serialVersionUID = 1

    private static final long WARNING = 10 * Step.MINUTE
    private static final long LONGEST = 24 * 60 * Step.MINUTE

    private final Step step

    Builds(Step step) {
        this.step = step
    }

    RunHandle lastSuccessful(Map given) {
        Map run = step.ask('last-successful', step.options(given, [tenant: 'text', job: 'text!']))
        return run == null ? null : new RunHandle(step.script, run)
    }

    RunHandle start(Map given) {
        Map options = step.options(given, [tenant: 'text', job: 'text!', params: 'a map', wait: 'true or false', propagate: 'true or false'])
        String requestId = Step.newId()
        // Jenkins can save the build at a step, so that a repeat after a restart has the same id.
        step.log("starting ${options.tenant ? options.tenant + '/' : ''}${options.job}")
        Map run = step.ask('build', [requestId: requestId, tenant: options.tenant ?: '', job: options.job, params: options.params ?: [:], waitMs: 0])
        String name = "${run.tenant}/${run.job} #${run.buildNumber}"
        step.log("${name} is run ${run.runId}")
        if (options.wait == false) {
            return new RunHandle(step.script, run)
        }
        run = awaitEnd(run, name)
        String outcome = "${name} ended ${run.result}" + (run.reason ? " (${run.reason})" : '')
        if (options.propagate != false && run.result != 'SUCCESS') {
            step.fail(run.result, outcome)
        }
        step.log(outcome)
        return new RunHandle(step.script, run)
    }

    /** Waits through any outage, because the run goes on through it. */
    private Map awaitEnd(Map started, String name) {
        Map run = started
        long began = Step.now()
        boolean warned = false
        step.await {
            Answer answer = Mite.send('refresh', [run: run.runId])
            if (answer.done) {
                run = answer.body
            } else if (!answer.isTemporary()) {
                step.fail(answer.code, answer.message)
            }
            if (run.state == 'completed' || run.state == 'interrupted') {
                return true
            }
            long waited = Step.now() - began
            String standing = answer.done ? "is ${run.state}" : "cannot be read (${answer.code}: ${answer.message})"
            if (waited >= LONGEST) {
                step.fail('TIMEOUT', "${name} has not ended after 24 hours, and ${standing}")
            }
            if (waited >= WARNING && !warned) {
                warned = true
                step.log("WARNING: ${name} has not ended after 10 minutes, and ${standing}; this step waits for up to 24 hours")
            }
            return false
        }
        return run
    }
}
