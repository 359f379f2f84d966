package org.jenkinsci.plugins.workflow.cps

import standin.Build

/** Stands in for the list of a build's global variables, which has a name once for each library that defines it. */
class GlobalVariable {
    String name

    static Iterable<GlobalVariable> forRun(Build build) {
        List names = new File('vars').list().findAll { it.endsWith('.groovy') }.collect { it - '.groovy' }
        return (names + (build.given.otherVariables ?: [])).collect { new GlobalVariable(name: it) }
    }
}
