package org.jenkinsci.plugins.workflow.cps

import standin.Branch

/** Stands in for the way from running pipeline code to its build: thread, execution, owner, executable. */
class CpsThread {
    static CpsThread current() { return new CpsThread() }

    def getExecution() { return this }

    List getCurrentHeads() { return Branch.current().build.getCurrentHeads() }

    def getOwner() { return this }

    def getExecutable() { return Branch.current().build }
}
