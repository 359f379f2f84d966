package dev.varroa

import com.cloudbees.groovy.cps.NonCPS

/** Runs a block under a hold: it renews the hold for as long as the block runs, and stops the block if it is lost. */
class Watchdog implements Serializable {
    private static final long serialVersionUID = 1

    static final long LEASE = 6 * Step.MINUTE
    private static final long RENEWAL = 10000

    private final Step step
    private final String label
    private final Map hold

    /** When the last call that the recorder confirmed was sent, and when the last call of any kind ended. */
    private long confirmed
    private long tried
    /** The lease that the last confirmed call has given. */
    private long lease
    /** When the last call was sent that found the hold alive, even if it could not extend it. */
    private long alive
    /** Set once maxHold is known to allow no further lease, and says so. */
    private String limit
    private String trouble = 'Jenkins did not run the watchdog'

    private boolean blockStarted
    private boolean blockEnded
    private InterruptedException interruption

    /** Sent is when the request was sent that the grant answers. */
    Watchdog(Step step, String label, Map grant, long sent) {
        this.step = step
        this.label = label
        hold = grant.hold
        confirmed = sent
        tried = sent
        alive = sent
        lease = grant.leaseMs
        if (lease < LEASE) {
            limit = "maxHold left the hold only ${(lease + 500).intdiv(1000)} s"
        }
    }

    /**
     * Runs the block with these variables, and if it succeeds, calls release. The watchdog is a parallel branch, since
     * failFast is the one way in which a pipeline can interrupt a block.
     */
    def guard(List variables, Closure block, Closure release) {
        def value = null
        Map branches = [failFast: true]
        branches["${step.name} watchdog".toString()] = { watch() }
        branches["${step.name} ${label} held".toString()] = {
            try {
                blockStarted = true
                // After a restart, the block must not begin on the strength of an old answer.
                step.await {
                    check()
                    return Step.now() - alive < Step.MINUTE
                }
                step.script.withEnv(variables) {
                    value = block()
                    // Set here, this is saved before the release. So a build that resumes renews no released hold.
                    blockEnded = true
                }
            } finally {
                blockEnded = true
            }
            release() // here, since the watchdog may sleep on for a moment
        }
        step.script.parallel(branches)
        if (interruption != null) {
            throw interruption // the block has caught it, or had already ended
        }
        return value
    }

    /**
     * An abort or a timeout interrupts both branches. If this one then failed, failFast would interrupt the block
     * again, in the middle of its rollback. So it goes on until the block has ended.
     */
    private void watch() {
        while (!blockEnded) {
            try {
                // Unlike sleep this logs nothing, so a timeout on inactivity still finds a block that hangs.
                step.script.waitUntil(quiet: true) {
                    if (!blockEnded) {
                        check()
                    }
                    return blockEnded
                }
            } catch (InterruptedException e) {
                if (!blockStarted) {
                    throw e // nothing would ever set blockEnded
                }
                interruption = interruption ?: e
            }
        }
    }

    private void check() {
        Answer loss = renewAndJudge()
        if (loss != null) {
            // Jenkins shows a step's failure only at the end, and a block that catches the interrupt may go on for long.
            step.log("interrupting the block of ${label}: ${loss.code}: ${loss.message}")
            step.fail(loss.code, loss.message)
        }
    }

    /**
     * Renews if that is due, and returns why the block must stop, or null. It asks before it judges, because the mite
     * may have renewed while the build was paused. Jenkins cannot pause a @NonCPS method between the two.
     */
    @NonCPS
    private Answer renewAndJudge() {
        long sent = Step.now()
        // A renew cannot extend the last lease, and one that hangs must not put off the stop.
        boolean tooLate = limit != null && sent + Budgets.connectMs() + Budgets.readMs() >= stopAt()
        if (!tooLate && (sent - tried >= RENEWAL || sent < tried)) {
            Answer answer = Mite.send('lock/renew', hold)
            tried = Step.now()
            if (answer.done) {
                confirmed = sent
                alive = sent
                lease = answer.body.leaseMs
            } else if (answer.isTemporary() && answer.ending == 'max_hold') {
                alive = sent
                limit = answer.message
            } else if (answer.isTemporary()) {
                trouble = "${answer.code}: ${answer.message}"
            } else {
                return answer
            }
        }
        if (Step.now() < stopAt()) {
            return null
        }
        String why = limit != null ? "${label} is about to reach its limit: ${limit}" :
            "the recorder has not confirmed ${label} for 5 minutes (${trouble})"
        return new Answer('LOCK_LOST', why, null)
    }

    /**
     * Returns when to stop the block: a minute before its lease can lapse, or after two thirds of a short lease. That
     * leaves time to notice, since a pause of waitUntil is at most 15 s, and about a fifth of the time that it has run.
     */
    @NonCPS
    private long stopAt() {
        return confirmed + lease - Math.min(Step.MINUTE, (long) lease.intdiv(3))
    }
}
