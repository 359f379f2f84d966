package dev.varroa

import com.cloudbees.groovy.cps.NonCPS

/** What the build step returns for a build on another cell: those properties of Jenkins's RunWrapper that a run has. */
class ForwardedBuild implements Serializable {
    private static final long serialVersionUID = 1

    final long number
    final String id
    final String result
    final String currentResult
    final String projectName
    final String fullProjectName
    final String absoluteUrl

    ForwardedBuild(String fullName, Map run) {
        number = run.buildNumber
        id = run.buildNumber
        result = run.result == 'INTERRUPTED' ? 'FAILURE' : run.result
        currentResult = result ?: 'SUCCESS'
        projectName = fullName.tokenize('/').last()
        fullProjectName = fullName
        absoluteUrl = run.url ?: null
    }

    @NonCPS
    @Override
    String toString() {
        return "${fullProjectName} #${number}"
    }
}
