package org.jenkinsci.plugins.workflow.steps

import hudson.model.Result
import jenkins.model.CauseOfInterruption

/** Stands in for an abort, a timeout, failFast, and a downstream build that has not succeeded. */
class FlowInterruptedException extends InterruptedException {
    final Result result
    final boolean actualInterruption

    FlowInterruptedException(Result result, boolean actualInterruption, CauseOfInterruption... causes) {
        super(causes ? causes[0].shortDescription : "ended as ${result}".toString())
        this.result = result
        this.actualInterruption = actualInterruption
    }

    static FlowInterruptedException because(String why) {
        return new FlowInterruptedException(Result.ABORTED, true, new CauseOfInterruption(shortDescription: why))
    }
}
