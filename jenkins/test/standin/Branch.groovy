package standin

import java.util.concurrent.TimeUnit

/** One branch of a build, on a thread of its own. */
class Branch {
    private static final ThreadLocal<Branch> CURRENT = new ThreadLocal<>()
    /** In real time, for how long a branch rests before it looks again at what it waits for. */
    private static final long REST_MS = 40

    final Build build
    final Branch parent
    final List<Branch> children = []
    Map environment
    /** When the timeout steps around the present step interrupt it. */
    final List<Long> deadlines = []
    /** When the present sleep ends, if there is one. */
    Long due
    /** How many @NonCPS methods and constructors are on the stack. */
    int plain

    /** Says whether the present step has ended. It is null while the branch runs. */
    private Closure stepEnded
    private Throwable interruption

    Branch(Build build, Branch parent, Map environment) {
        this.build = build
        this.parent = parent
        this.environment = environment
        parent?.children?.add(this)
        build.branches << this
    }

    static Branch current() { return CURRENT.get() }

    def enter(Closure body) {
        CURRENT.set(this)
        build.turn.lock()
        try {
            return body()
        } finally {
            end()
            build.changed.signalAll()
            build.turn.unlock()
        }
    }

    void end() {
        parent?.children?.remove(this)
        build.branches.remove(this)
        build.interrupted.remove(this)
    }

    boolean isWithin(Branch other) { return is(other) || parent?.isWithin(other) }

    /** Jenkins interrupts the innermost step of every branch within, from the youngest to the oldest. */
    void interrupt(Throwable cause) {
        for (Branch branch : build.getCurrentHeads().findAll { it.isWithin(this) }.reverse()) {
            if (branch.interruption == null) {
                branch.interruption = cause
                build.interrupted << branch
            }
        }
    }

    boolean isIdle() { return stepEnded != null && interruption == null && !stepEnded() }

    /** Lets the other branches run until the step has ended or is interrupted. Jenkins saves the build here. */
    void await(Closure ended) { park(ended, false) }

    /** Unless the build keeps time, a sleep ends after a moment, and whenever the test moves the clock. */
    void sleepFor(long ms) {
        long moves = build.moves
        due = build.clock + ms
        try {
            park({ build.given.keepsTime ? build.clock >= due : build.moves != moves }, !build.given.keepsTime)
        } finally {
            due = null
        }
    }

    private void park(Closure ended, boolean endsByItself) {
        build.journal.save()
        long rested = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(REST_MS)
        stepEnded = ended
        build.changed.signalAll()
        try {
            while (true) {
                build.changed.await(REST_MS, TimeUnit.MILLISECONDS)
                if (build.paused) {
                    continue
                }
                if (interruption != null && build.interrupted.first().is(this)) {
                    build.interrupted.remove(this)
                    Throwable cause = interruption
                    interruption = null
                    throw cause
                }
                if (interruption == null && (ended() || endsByItself && System.nanoTime() >= rested)) {
                    return
                }
            }
        } finally {
            stepEnded = null
        }
    }
}
