package dev.varroa

import com.cloudbees.groovy.cps.NonCPS

/** A run as it stood when it was read. It never changes. */
class RunHandle implements Serializable {
    private static final long serialVersionUID = 1

    final String runId
    final String tenant
    final String job
    final long buildNumber
    final String state
    final String result
    final String reason
    final String summary
    final String startedAt
    final String endedAt
    final String url
    /** Each has path, size and sha256. */
    final List<Map> artifacts
    /** It has tenant and user. */
    final Map triggeredBy
    /** Why the run is still pending, in words. */
    final String waitingFor
    /** It has by, with tenant and user, reason and at. */
    final Map cancelled

    private final Object script

    RunHandle(Object script, Map run) {
        this.script = script
        runId = run.runId
        tenant = run.tenant
        job = run.job
        buildNumber = run.buildNumber
        state = run.state
        result = run.result ?: null
        reason = run.reason ?: null
        summary = run.summary ?: null
        startedAt = run.startedAt
        endedAt = run.endedAt
        url = run.url ?: null
        artifacts = Collections.unmodifiableList(run.artifacts ?: [])
        triggeredBy = run.triggeredBy?.asImmutable()
        waitingFor = run.waitingFor ?: null
        cancelled = run.cancelled?.asImmutable()
    }

    RunHandle refresh() {
        return new RunHandle(script, new Step(script, 'refresh').ask('refresh', [run: runId]))
    }

    /** It does not wait: a run that has started keeps its state until its build has stopped. */
    RunHandle cancel(Object... arguments) {
        Step step = new Step(script, 'cancel')
        Map options = step.options(Options.listOf(arguments), ['reason'], [reason: 'text'])
        return new RunHandle(script, step.ask('cancel', options + [run: runId]))
    }

    /** The agent fetches the file itself. The signed URL reaches it in the environment, which is not logged. */
    String copyArtifact(Object... arguments) {
        Step step = new Step(script, 'copyArtifact')
        Map options = step.options(Options.listOf(arguments), ['path'], [path: 'text!', target: 'text'])
        if (!script.isUnix()) {
            step.fail('NOT_CONFIGURED', 'this step needs an agent with sh and curl; copy there, and stash the file for a Windows agent')
        }
        String program = script.libraryResource('dev/varroa/copy-artifact.sh')
        Map file = step.ask('artifact', [run: runId, path: options.path])
        List variables = [
            'VARROA_COPY_URL=' + file.url, 'VARROA_COPY_PATH=' + file.path, 'VARROA_COPY_SIZE=' + file.size,
            'VARROA_COPY_SHA256=' + file.sha256, 'VARROA_COPY_TARGET=' + (options.target ?: file.path), 'VARROA_COPY_ID=' + Step.newId(),
        ]
        String output = script.withEnv(variables) {
            return script.sh(script: program, returnStdout: true, encoding: 'UTF-8', label: 'Copy ' + file.path)
        }
        int space = output.indexOf(' ')
        String code = output.substring(0, space)
        String text = output.substring(space + 1)
        if (code != 'OK') {
            step.fail(code, text)
        }
        return text
    }

    @NonCPS
    @Override
    String toString() {
        return "${tenant}/${job} #${buildNumber} (${result ?: state})"
    }
}
