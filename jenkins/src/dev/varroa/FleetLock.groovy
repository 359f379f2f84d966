package dev.varroa

import com.cloudbees.groovy.cps.NonCPS

/** One use of varroa.lock: the wait, the block with its watchdog, and the release. */
class FleetLock implements Serializable {
    private static final long serialVersionUID = 1

    private static final long RENEWAL = 10000
    private static final long LEASE = 6 * Step.MINUTE
    /** For how long a waiter bears with a mite that does not answer. */
    private static final long PATIENCE = 5 * Step.MINUTE

    private final Step step

    private Map request
    private String label
    /** Some answer said, or left it open, that the request has a hold or a wait. */
    private boolean claimed
    private String reported
    private Map grant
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
    private boolean over

    FleetLock(Step step) {
        this.step = step
    }

    def around(Map given, Closure block) {
        Map options = step.options(given, [
            name: 'a name', tenant: 'text', timeout: 'a number of seconds', also: 'a list of locks', shared: 'true or false',
            limit: 'a count from 1', priority: 'an integer', note: 'text', freeOnExpiry: 'true or false',
            pool: 'a name', quantity: 'a count from 1', selector: 'text or a map', maxHold: 'a duration',
        ])
        if (options.name == null && options.pool == null) {
            step.fail('INVALID_ARGUMENT', "the option 'name' is required, or else 'pool'")
        }
        if (options.name != null && options.pool != null) {
            step.fail('INVALID_ARGUMENT', "give either 'name' or 'pool'; to have both, put one block inside the other")
        }
        List enclosing = CurrentLock.holds(step.script.env.VARROA_MITE_HOLDS)
        request = requestFor(options, enclosing)
        request.agent = step.script.env.NODE_NAME
        label = Options.label(options)
        try {
            acquire(options.timeout)
            Map hold = grant.hold
            List variables = CurrentLock.variables(enclosing, options, grant)
            String tooLarge = CurrentLock.tooLarge(variables)
            if (tooLarge != null) {
                step.log("WARNING: the members' properties take ${tooLarge} past 128 KiB, so Linux starts no program in this block")
            }
            if (grant.reentered) {
                over = true // the enclosing block watches and releases
                if (options.maxHold != null) {
                    step.log("WARNING: maxHold has no effect here, since an enclosing block holds ${label}")
                }
                return step.script.withEnv(variables) { return block() }
            }
            step.log(describeGrant())
            return guard(hold, variables, block)
        } finally {
            finish()
        }
    }

    /** With leaseMs, the mite knows that the watchdog keeps to a lease that maxHold has cut short. */
    @NonCPS
    private static Map requestFor(Map options, List enclosing) {
        return options.findAll { it.key != 'timeout' } + [
            requestId: Step.newId(), noQueue: options.timeout == 0, within: enclosing.collect { it.hold }, waitMs: 0,
            leaseMs: LEASE,
        ]
    }

    @NonCPS
    private String describeGrant() {
        String what = request.pool == null ? label : "${grant.members.collect { it.name }.join(', ')} of ${label}"
        return "holding ${what} with token ${grant.token}" + (grant.until ? ", until ${grant.until} at most (maxHold)" : '')
    }

    private void acquire(BigDecimal seconds) {
        // Jenkins can save the build at a step, so that a repeat after a restart has the same id.
        step.log("asking for ${label}")
        long began = Step.now()
        long answered = began
        step.awaitClosely {
            long sent = Step.now()
            Answer answer = Mite.send('lock', request)
            if (answer.done) {
                claimed = true
                grant = answer.body
                confirmed = sent
                tried = sent
                alive = sent
                lease = grant.leaseMs
                if (lease < LEASE) {
                    limit = "maxHold left the hold only ${(lease + 500).intdiv(1000)} s"
                }
                return true
            }
            String obstacle = obstacleOf(answer)
            if (answer.code != 'UNAVAILABLE') {
                answered = Step.now()
            } else if (Step.now() - answered >= PATIENCE) {
                step.fail(answer.code, answer.message)
            }
            if (seconds != null && Step.now() - began >= seconds * 1000) {
                step.fail(answer.code == 'UNAVAILABLE' ? 'UNAVAILABLE' : 'TIMEOUT', "${label} was not granted in ${seconds} s: ${obstacle}")
            }
            if (obstacle != reported) {
                reported = obstacle
                step.log("waiting for ${label}: ${obstacle}")
            }
            return false
        }
    }

    /** Says what keeps the lock away for now, or fails the step if that is for good. */
    private String obstacleOf(Answer answer) {
        if (answer.code == null) {
            claimed = claimed || answer.body.position > 0
            return answer.body.position > 0 ? "${answer.body.reason} (position ${answer.body.position})" : answer.body.reason
        }
        if (answer.ending == 'lapsed' || answer.ending == 'displaced') {
            // The wait ended while Jenkins was away. A new one starts at the end of the queue.
            release()
            request.requestId = Step.newId()
            claimed = false
        } else if (answer.isTemporary()) {
            claimed = claimed || answer.code == 'UNAVAILABLE'
        } else if (answer.code == 'INVALID_ARGUMENT' && answer.message.matches('(the body [a-z ]+: )?unknown field .*')) {
            step.fail('UPGRADE_PENDING', "this call is newer than the cell's mite; upgrade the mite (${answer.message})")
        } else {
            step.fail(answer.code, answer.message)
        }
        return "${answer.code}: ${answer.message}"
    }

    /** Runs the block beside a watchdog, whose failure makes Jenkins interrupt the block. */
    private def guard(Map hold, List variables, Closure block) {
        def value = null
        Map branches = [failFast: true]
        branches["${step.name} watchdog".toString()] = {
            step.await {
                if (!over) {
                    watch(hold)
                }
                return over
            }
        }
        branches["${step.name} ${label} held".toString()] = {
            // After a restart, the block must not begin on the strength of an old answer.
            step.await {
                watch(hold)
                return Step.now() - alive < Step.MINUTE
            }
            value = step.script.withEnv(variables) { return block() }
            // Here, since the watchdog may sleep on for a moment.
            Answer answer = finish()
            if (answer.done && answer.body.ending != 'released') {
                step.fail('LOCK_LOST', "${label} was lost before its block ended: ${answer.body.reason}")
            }
        }
        step.script.parallel(branches)
        return value
    }

    /** Renews if that is due, and fails if the lock is lost or unconfirmed. It asks before it judges, as it must after a restart. */
    private void watch(Map hold) {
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
                step.fail(answer.code, answer.message)
            }
        }
        if (Step.now() >= stopAt()) {
            step.fail('LOCK_LOST', limit != null ? "${label} is about to reach its limit: ${limit}" :
                "the recorder has not confirmed ${label} for 5 minutes (${trouble})")
        }
    }

    /**
     * Returns when to stop the block: a minute before its lease can lapse, or after two thirds of a short lease. That
     * leaves time to notice, since a pause of waitUntil is at most 15 s, and about a fifth of the time that it has run.
     */
    private long stopAt() {
        return confirmed + lease - Math.min(Step.MINUTE, (long) lease.intdiv(3))
    }

    /** Releases once, and returns the answer if this call did. */
    private Answer finish() {
        if (over) {
            return null
        }
        over = true
        return release()
    }

    /** Even a refused request is released: the refusal may answer a repeat of one that was granted. */
    private Answer release() {
        Map arguments = [requestId: request.requestId]
        if (!claimed) {
            return Mite.send('lock/release', arguments)
        }
        Answer answer = step.persist('lock/release', arguments)
        if (!answer.done) {
            step.log("WARNING: ${label} may stay blocked until this build ends: ${answer.code}: ${answer.message}")
        }
        return answer
    }
}
