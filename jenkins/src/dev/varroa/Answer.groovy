package dev.varroa

import com.cloudbees.groovy.cps.NonCPS

/** What one call of the mite came to: a body, or else a code and its text. */
class Answer implements Serializable {
    private static final long serialVersionUID = 1

    /** False for a refusal, and for "not yet". */
    final boolean done
    final Map body
    final String code
    final String message
    /** How a hold or a wait ended, if that is why it was refused. */
    final String ending

    Answer(boolean done, Map body) {
        this.done = done
        this.body = body
    }

    Answer(String code, String message, String ending) {
        this.code = code
        this.message = message
        this.ending = ending
    }

    @NonCPS
    boolean isTemporary() {
        return code in ['UNAVAILABLE', 'NOT_READY', 'THROTTLED']
    }
}
