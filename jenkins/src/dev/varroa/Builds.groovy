package dev.varroa

import com.cloudbees.groovy.cps.NonCPS

/** Starts a build through the recorder, and waits for it. */
class Builds implements Serializable {
    private static final long serialVersionUID = 1

    private static final long WARNING = 10 * Step.MINUTE
    private static final long LONGEST = 24 * 60 * Step.MINUTE

    private final Step step

    Builds(Step step) {
        this.step = step
    }

    RunHandle lastSuccessful(List arguments) {
        Map run = step.ask('last-successful', step.options(arguments, ['job'], [tenant: 'text', job: 'text!']))
        return run == null ? null : new RunHandle(step.script, run)
    }

    RunHandle build(List arguments) {
        Map options = step.options(arguments, ['job'], [
            tenant: 'text', job: 'text!', params: 'a map', wait: 'true or false', propagate: 'true or false',
        ])
        Map run = trigger(options.tenant, options.job, options.params, options.wait != false)
        if (options.wait == false) {
            return new RunHandle(step.script, run)
        }
        run = awaitEnd(run)
        if (options.propagate != false && run.result != 'SUCCESS') {
            step.fail(run.result, outcome(run))
        }
        step.log(outcome(run))
        return new RunHandle(step.script, run)
    }

    /** Returns the new run. Waits says that the caller will wait for its end. */
    Map trigger(String tenant, String job, Map parameters, boolean waits) {
        Map request = [requestId: step.savedId(), tenant: tenant ?: '', job: job, params: [:] + (parameters ?: [:]), waitMs: 0]
        // With params: params, the caller would pass on the id of its own run.
        request.params.remove(Mite.RUN_PARAMETER)
        if (waits) {
            request.waiting = enclosingHolds()
        }
        step.log("starting ${tenant ? tenant + '/' : ''}${job}")
        Map run = step.ask('build', request)
        step.log("${title(run)} is run ${run.runId}")
        return run
    }

    Map awaitEnd(Map run) {
        return poll([run: run.runId, waiting: enclosingHolds()], run, ['completed', 'interrupted'])
    }

    /** The caller goes on once the run has started, so the run may well take its locks after it. */
    Map awaitStart(Map run) {
        return poll([run: run.runId, waiting: []], run, ['running', 'completed', 'interrupted'])
    }

    /** Returns the run once it is in one of these states. It waits through any outage, because the run goes on through it. */
    private Map poll(Map request, Map started, List<String> states) {
        Map run = started
        long began = Step.now()
        boolean warned = false
        String reported = null
        step.await {
            Answer answer = Mite.send('refresh', request)
            if (answer.done) {
                run = answer.body
            } else if (!answer.isTemporary()) {
                step.fail(answer.code, answer.message)
            }
            if (states.contains(run.state)) {
                return true
            }
            String news = news(run)
            if (news != null && news != reported) {
                reported = news
                step.log("${title(run)} ${news}")
            }
            long waited = Step.now() - began
            String standing = answer.done ? "is ${run.state}" : "cannot be read (${answer.code}: ${answer.message})"
            if (waited >= LONGEST) {
                step.fail('TIMEOUT', "${title(run)} has not ended after 24 hours, and ${standing}")
            }
            if (waited >= WARNING && !warned) {
                warned = true
                step.log("WARNING: ${title(run)} has not ended after 10 minutes, and ${standing}; " +
                    'this step waits for up to 24 hours')
            }
            return false
        }
        return run
    }

    /** None of these is released before the run has ended, so the recorder refuses them to the run with DEADLOCK. */
    private List enclosingHolds() {
        return CurrentLock.distinctHolds(step.script.env.VARROA_MITE_HOLDS)
    }

    @NonCPS
    static String title(Map run) {
        return "${run.tenant}/${run.job} #${run.buildNumber}"
    }

    @NonCPS
    static String outcome(Map run) {
        String why = run.reason ?: (run.cancelled == null ? null : cancellation(run.cancelled))
        return "${title(run)} ended ${run.result}" + (why ? " (${why})" : '')
    }

    /** Says why a run that has not ended is not simply building, or returns null. */
    @NonCPS
    private static String news(Map run) {
        if (run.cancelled != null) {
            return "is being stopped (${cancellation(run.cancelled)})"
        }
        return run.waitingFor ? "is waiting: ${run.waitingFor}" : null
    }

    @NonCPS
    private static String cancellation(Map cancelled) {
        String by = cancelled.by?.user ?: cancelled.by?.tenant
        return 'cancelled' + (by ? " by ${by}" : '') + (cancelled.reason ? ": ${cancelled.reason}" : '')
    }
}
