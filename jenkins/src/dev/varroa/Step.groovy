package dev.varroa

import com.cloudbees.groovy.cps.NonCPS

/** One use of one of the library's steps: how it calls the mite, waits, logs and fails. */
class Step implements Serializable {
    private static final long serialVersionUID = 1

    static final long MINUTE = 60000
    /** The longest pause between two tries. Each adds a flow node, which Jenkins keeps for as long as the build. */
    static final long SLOW = 15000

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

    /** Returns a pause that grows with the time waited, so that a short wait ends promptly and a long one is cheap. */
    @NonCPS
    static long pauseAfter(long waited, long longest) {
        return Math.min(Math.max((long) waited.intdiv(4), 500L), longest)
    }

    /**
     * Returns a request id that a crash of Jenkins does not lose. Jenkins saves a build only when it has to wait, so
     * not at an echo, and it would otherwise repeat the request under a new id.
     */
    String savedId() {
        String id = newId()
        pause(100)
        return id
    }

    void pause(long ms) {
        script.sleep(time: (int) ms, unit: 'MILLISECONDS')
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

    /** Reads the arguments of a call, as Options.named and Options.read describe, or fails the step. */
    Map options(List arguments, List<String> unnamed, Map kinds) {
        try {
            return Options.read(Options.named(arguments, unnamed), kinds)
        } catch (IllegalArgumentException e) {
            fail('INVALID_ARGUMENT', e.getMessage())
        }
    }

    /** Returns the body of the mite's answer, or fails the step. */
    Map ask(String call, Map arguments) {
        Answer answer = retry(call, arguments)
        if (answer.code != null) {
            fail(answer.code, answer.message)
        }
        return answer.body
    }

    /** Repeats a call through a minute of temporary refusals, which covers a restart of any hop. */
    Answer retry(String call, Map arguments) {
        long began = now()
        Answer answer = null
        await {
            answer = Mite.send(call, arguments)
            return !answer.isTemporary() || now() - began >= MINUTE
        }
        return answer
    }

    /** Tries until done. A sleep is one flow node, where a round of waitUntil is two. */
    void await(Closure done) {
        long began = now()
        while (!done()) {
            pause(pauseAfter(now() - began, SLOW))
        }
    }
}
