package dev.varroa

import com.cloudbees.groovy.cps.NonCPS

/** One use of varroa.lock: the wait, the block with its watchdog, and the release. */
class FleetLock implements Serializable {
    private static final long serialVersionUID = 1

    private static final long RENEWAL = 10000
    /** A minute less than the mite's lease, so that the block is stopped before that can lapse. */
    private static final long UNCONFIRMED = 5 * Step.MINUTE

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
    private String trouble = 'Jenkins did not run the watchdog'
    private boolean over

    FleetLock(Step step) {
        this.step = step
    }

    def around(Map given, Closure block) {
        Map options = step.options(given, [
            name: 'a name!', tenant: 'text', timeout: 'a number of seconds', also: 'a list of locks', shared: 'true or false',
            limit: 'a count from 1', priority: 'an integer', note: 'text', freeOnExpiry: 'true or false',
        ])
        List enclosing = CurrentLock.holds(step.script.env.VARROA_MITE_HOLDS)
        request = requestFor(options, enclosing)
        request.agent = step.script.env.NODE_NAME
        label = Options.label(options)
        try {
            acquire(options.timeout)
            Map hold = grant.hold
            List variables = CurrentLock.variables(enclosing, grant.name, grant.tenant, hold, options.also ?: [])
            if (grant.reentered) {
                over = true // the enclosing block watches and releases
                return step.script.withEnv(variables) { return block() }
            }
            step.log("holding ${label} with token ${grant.token}")
            return guard(hold, variables, block)
        } finally {
            finish()
        }
    }

    @NonCPS
    private static Map requestFor(Map options, List enclosing) {
        return options.findAll { it.key != 'timeout' } +
            [requestId: Step.newId(), noQueue: options.timeout == 0, within: enclosing.collect { it.hold }, waitMs: 0]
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
                return true
            }
            String obstacle = obstacleOf(answer)
            if (answer.code != 'UNAVAILABLE') {
                answered = Step.now()
            } else if (Step.now() - answered >= UNCONFIRMED) {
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
                return Step.now() - confirmed < Step.MINUTE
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
        if (sent - tried >= RENEWAL || sent < tried) {
            Answer answer = Mite.send('lock/renew', hold)
            tried = Step.now()
            if (answer.done) {
                confirmed = sent
            } else if (answer.isTemporary()) {
                trouble = "${answer.code}: ${answer.message}"
            } else {
                step.fail(answer.code, answer.message)
            }
        }
        if (Step.now() - confirmed >= UNCONFIRMED) {
            step.fail('LOCK_LOST', "the recorder has not confirmed ${label} for 5 minutes (${trouble})")
        }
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
