package dev.varroa

import com.cloudbees.groovy.cps.NonCPS
import hudson.model.Result
import jenkins.model.CauseOfInterruption
import org.jenkinsci.plugins.workflow.cps.CpsThread
import org.jenkinsci.plugins.workflow.cps.GlobalVariable
import org.jenkinsci.plugins.workflow.steps.FlowInterruptedException

/** One use of Jenkins's own build step, which is refused, forwarded to the job's home slot, or left to Jenkins. */
class CoreBuild implements Serializable {
    private static final long serialVersionUID = 1

    private final Step step

    CoreBuild(Step step) {
        this.step = step
    }

    def run(List arguments) {
        if (hidesAnotherVariable()) {
            step.fail('CONFLICT', "another library of this build has a vars/build.groovy too, which Varroa's hides; " +
                "rename that one, or call steps.build for Jenkins's own step")
        }
        if (arguments.size() != 1) {
            return step.script.steps.invokeMethod('build', arguments.toArray()) // Jenkins refuses these in its own words
        }
        String path = jobOf(arguments[0])
        String fullName = path == null ? null : JobNames.resolve(path)
        String forwarded = fullName == null ? null : jobToForward(fullName)
        return forwarded == null ? step.script.steps.build(arguments[0]) : forward(forwarded, fullName, arguments)
    }

    /** Of two variables with one name, Jenkins loads only one. The pipeline most likely means the other. */
    @NonCPS
    private static boolean hidesAnotherVariable() {
        def build = CpsThread.current().getExecution().getOwner().getExecutable()
        return GlobalVariable.forRun(build).count { it.getName() == 'build' } > 1
    }

    @NonCPS
    private static String jobOf(Object argument) {
        return (argument instanceof Map ? argument.find { it.key.toString() == 'job' }?.value : argument)?.toString()
    }

    /** Returns the job's path within the tenant if its home is another cell, or else null. */
    private String jobToForward(String fullName) {
        Answer answer = step.retry('job', [name: fullName])
        if (answer.done) {
            return answer.body.home || JobNames.isFolder(fullName) ? null : answer.body.job
        }
        // A cell whose mite is older goes on as it did. Any other that cannot ask keeps to what is surely one tenant.
        boolean sameTenant = JobNames.shareTopFolder(JobNames.own(), fullName)
        if (answer.code == 'CROSS_TENANT' || answer.code != 'UPGRADE_PENDING' && !sameTenant) {
            step.fail(answer.code, answer.message)
        }
        step.log("WARNING: ${fullName} is left to this Jenkins with no word from the mite: ${answer.code}: ${answer.message}")
        return null
    }

    private ForwardedBuild forward(String job, String fullName, List arguments) {
        Map options = step.options(arguments, ['job'], [
            job: 'text!', parameters: 'a list of parameters', wait: 'true or false', waitForStart: 'true or false',
            propagate: 'true or false', quietPeriod: 'an integer',
        ])
        if (options.quietPeriod > 0) {
            step.fail('INVALID_ARGUMENT',
                "${fullName} is built on another cell, which takes no quietPeriod; sleep before this step")
        }
        boolean toEnd = options.wait != false && !options.waitForStart
        Builds builds = new Builds(step)
        Map run = builds.trigger(null, job, options.parameters, toEnd)
        if (!toEnd && !options.waitForStart) {
            return null
        }
        try {
            run = toEnd ? builds.awaitEnd(run) : builds.awaitStart(run)
        } catch (InterruptedException e) {
            stop(builds, run)
            throw e
        }
        if (run.result == 'TRIGGER_FAILED') {
            step.fail(run.result, Builds.outcome(run))
        }
        if (toEnd) {
            step.log(Builds.outcome(run))
            if (options.propagate != false && run.result != 'SUCCESS') {
                throw downstreamFailure(run.result)
            }
        }
        return new ForwardedBuild(fullName, run)
    }

    /** As in Jenkins, an interrupted step aborts its build, and ends once that has. A second interruption ends it at once. */
    private void stop(Builds builds, Map run) {
        Answer answer = step.retry('cancel', [run: run.runId, reason: 'the build that waited for it was interrupted'])
        if (answer.done) {
            step.log(Builds.outcome(builds.awaitEnd(answer.body)))
        } else {
            step.log("WARNING: ${Builds.title(run)} goes on: ${answer.code}: ${answer.message}")
        }
    }

    /** This is what Jenkins throws, so an unstable build makes its caller unstable, and retry tries again. */
    @NonCPS
    private static FlowInterruptedException downstreamFailure(String result) {
        return new FlowInterruptedException(Result.fromString(result), false, new CauseOfInterruption[0])
    }
}
