package dev.varroa

import com.cloudbees.groovy.cps.NonCPS

/** One use of one of the library's steps: how it calls the mite, waits, logs and fails. */
class Step implements Serializable {
    private static final long serialVersionUID = 1

    static final long MINUTE = 60000

    /** Gives Jenkins's own steps. */
    final Object script
    final String name

    Step(Object script, String name) {
        this.script = script
        this.name = name
    }

    @NonCPS
    static String newId() {
        return UUID.randomUUID().toString()
    }

    /** The wall clock, since no other clock goes on across a restart of Jenkins. */
    @NonCPS
    static long now() {
        return System.currentTimeMillis()
    }

    void log(String text) {
        script.echo("${name}: ${text}".toString())
    }

    void fail(String code, String text) {
        script.error("${name}: ${code}: ${text}".toString())
    }

    void warnOfBudgets() {
        String problem = Budgets.problem()
        if (problem != null) {
            log("WARNING: ${problem}")
        }
    }

    Map options(Map given, Map kinds) {
        try {
            return Options.read(given, kinds)
        } catch (IllegalArgumentException e) {
            fail('INVALID_ARGUMENT', e.getMessage())
        }
    }

    /** Returns the body of the mite's answer, or fails the step. */
    Map ask(String call, Map arguments) {
        Answer answer = persist(call, arguments)
        if (answer.code != null) {
            fail(answer.code, answer.message)
        }
        return answer.body
    }

    /** Repeats a call through a minute of temporary refusals, which covers a restart of any hop. */
    Answer persist(String call, Map arguments) {
        long began = now()
        Answer answer = null
        await {
            answer = Mite.send(call, arguments)
            return !answer.isTemporary() || now() - began >= MINUTE
        }
        return answer
    }

    /** Tries until done, with pauses that grow to 15 s. Jenkins tries at once when it resumes the build. */
    void await(Closure done) {
        if (!done()) {
            script.waitUntil(quiet: true) { return done() }
        }
    }

    /** The same with pauses of up to about 5 s, by starting again before they grow longer. */
    void awaitClosely(Closure done) {
        boolean over = done()
        long firstPause = 250
        while (!over) {
            long began = now()
            script.waitUntil(quiet: true, initialRecurrencePeriod: firstPause) {
                over = done()
                return over || now() - began >= 15000
            }
            firstPause = 2500
        }
    }
}
