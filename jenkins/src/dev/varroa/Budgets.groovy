package dev.varroa

import com.cloudbees.groovy.cps.NonCPS

/** The time budgets, from the controller's own environment, which no pipeline can change. */
class Budgets {
    @NonCPS
    static int connectMs() {
        return milliseconds('CONNECT', 1000)
    }

    @NonCPS
    static int readMs() {
        return milliseconds('READ', 10000)
    }

    /** For how long the mite may be asked to hold an answer back, so that it still comes within the read budget. */
    @NonCPS
    static long longPollMs() {
        return Math.min(readMs() - 2500, 7500)
    }

    /** Says which budget does not fit in the read budget, or returns null. */
    @NonCPS
    static String problem() {
        try {
            int read = readMs()
            Map inner = [CONNECT: connectMs(), MITE: Math.min(milliseconds('MITE', 9000), 9000)]
            def tooLong = inner.find { it.value >= read }
            return tooLong == null ? null :
                "${variable(tooLong.key)} (${tooLong.value} ms) is not shorter than ${variable('READ')} (${read} ms); raise the outer budget first"
        } catch (IllegalArgumentException e) {
            return e.getMessage()
        }
    }

    @NonCPS
    private static String variable(String hop) {
        return "VARROA_CROSSTENANT_${hop}_TIMEOUT_MS"
    }

    @NonCPS
    private static int milliseconds(String hop, int otherwise) {
        String text = System.getenv(variable(hop))?.trim()
        if (!text) {
            return otherwise
        }
        int value = text.matches('[0-9]{1,7}') ? Integer.parseInt(text) : 0
        if (value < 1 || value > 3600000) {
            throw new IllegalArgumentException("${variable(hop)} is \"${text}\"; give a whole number of milliseconds from 1 to 3600000")
        }
        return value
    }
}
