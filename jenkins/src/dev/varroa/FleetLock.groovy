package dev.varroa

import com.cloudbees.groovy.cps.NonCPS
import org.jenkinsci.plugins.workflow.cps.CpsThread

/** One use of varroa.lock: the wait, the block, and the release. */
class FleetLock implements Serializable {
    private static final long serialVersionUID = 1

    /** For how long a waiter bears with a mite that does not answer. */
    private static final long PATIENCE = 5 * Step.MINUTE
    /** The longest pause of the first in a queue. The lock stands idle until that one has seen its grant. */
    private static final long QUICK = 5000

    private final Step step

    private Map request
    private String label
    /** Some answer said, or left it open, that the request has a hold or a wait. */
    private boolean claimed
    private Map grant
    /** When the request was sent that the grant answers. */
    private long asked
    private boolean released

    FleetLock(Step step) {
        this.step = step
    }

    def around(List arguments) {
        if (arguments.isEmpty() || !(arguments.last() instanceof Closure)) {
            step.fail('INVALID_ARGUMENT', "this step needs a block, as in varroa.lock(name: 'a') { ... }")
        }
        Closure block = arguments.last()
        Map options = step.options(arguments.take(arguments.size() - 1), ['name'], [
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
        request = requestFor(options, enclosing, step.savedId())
        request.agent = step.script.env.NODE_NAME
        label = Options.label(options)
        try {
            acquire(options.timeout)
            List variables = CurrentLock.variables(enclosing, options, grant)
            String tooLarge = CurrentLock.tooLarge(variables)
            if (tooLarge != null) {
                step.log("WARNING: the members' properties take ${tooLarge} past 128 KiB, so Linux starts no program in this block")
            }
            if (grant.reentered) {
                released = true // the enclosing block watches and releases
                if (options.maxHold != null) {
                    step.log("WARNING: maxHold has no effect here, since an enclosing block holds ${label}")
                }
                def value = step.script.withEnv(variables) { return block() }
                confirmIntact()
                return value
            }
            step.log(describeGrant())
            return new Watchdog(step, label, grant, asked).guard(variables, block) { releaseIntact() }
        } finally {
            if (!released) {
                release()
            }
        }
    }

    /** With leaseMs, the mite knows that the watchdog keeps to a lease that maxHold has cut short. */
    @NonCPS
    private static Map requestFor(Map options, List enclosing, String id) {
        return options.findAll { it.key != 'timeout' } + [
            requestId: id, noQueue: options.timeout == 0, within: enclosing.collect { it.hold }, leaseMs: Watchdog.LEASE,
        ]
    }

    @NonCPS
    private String describeGrant() {
        String what = request.pool == null ? label : "${grant.members.collect { it.name }.join(', ')} of ${label}"
        return "holding ${what} with token ${grant.token}" + (grant.until ? ", until ${grant.until} at most (maxHold)" : '')
    }

    private void acquire(BigDecimal seconds) {
        step.log("asking for ${label}")
        long began = Step.now()
        long deadline = seconds == null ? Long.MAX_VALUE : began + (seconds * 1000).longValue()
        long answered = began
        String reported = null
        boolean first = false
        while (true) {
            asked = Step.now()
            Answer answer = Mite.send('lock', request + [waitMs: first ? longPollMs(deadline - asked) : 0])
            if (answer.done) {
                claimed = true
                grant = answer.body
                return
            }
            String obstacle = obstacleOf(answer)
            if (answer.code != 'UNAVAILABLE') {
                answered = Step.now()
            } else if (Step.now() - answered >= PATIENCE) {
                step.fail(answer.code, answer.message)
            }
            long now = Step.now()
            if (now >= deadline) {
                step.fail(answer.code == 'UNAVAILABLE' ? 'UNAVAILABLE' : 'TIMEOUT',
                    "${label} was not granted in ${seconds} s: ${obstacle}")
            }
            if (obstacle != reported) {
                reported = obstacle
                step.log("waiting for ${label}: ${obstacle}")
            }
            first = answer.code == null && answer.body.position == 1
            // This also saves a new request id before it is sent.
            step.pause(Math.min(Step.pauseAfter(now - began, first ? QUICK : Step.SLOW), deadline - now))
        }
    }

    /**
     * Returns for how long the mite may hold an answer back. That brings a grant at once and makes no flow node. But a
     * build's branches all share one thread, so it is only for a build that has no other.
     */
    @NonCPS
    private static long longPollMs(long left) {
        boolean alone = CpsThread.current().getExecution().getCurrentHeads().size() == 1
        return alone ? Math.max(Math.min(Budgets.longPollMs(), left), 0L) : 0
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

    /** Releases after a block that has succeeded, and fails the step if the hold did not last until now. */
    private void releaseIntact() {
        Answer answer = release()
        released = true
        if (answer.done && answer.body.ending != 'released') {
            step.fail('LOCK_LOST', "${label} was lost before its block ended: ${answer.body.reason}")
        }
    }

    /**
     * Fails a step that re-entered a hold which is now lost. Its block may have caught the enclosing watchdog's
     * interrupt, and the code after the step would then go on.
     */
    private void confirmIntact() {
        Answer answer = Mite.send('lock/renew', grant.hold)
        if (!answer.done && !answer.isTemporary()) {
            step.fail(answer.code, answer.message)
        }
    }

    /** Even a refused request is released: the refusal may answer a repeat of one that was granted. */
    private Answer release() {
        Map arguments = [requestId: request.requestId]
        if (!claimed) {
            return Mite.send('lock/release', arguments)
        }
        Answer answer = step.retry('lock/release', arguments)
        if (!answer.done) {
            step.log("WARNING: ${label} may stay blocked until this build ends: ${answer.code}: ${answer.message}")
        }
        return answer
    }
}
