package standin

/** One branch of a build, on a thread of its own. */
class Branch {
    private static final ThreadLocal<Branch> CURRENT = new ThreadLocal<>()

    final Build build
    Map environment
    /** Thrown once, from the step that is waiting. */
    Throwable stop
    Long deadline
    /** How many @NonCPS methods and constructors are on the stack. */
    int plain

    Branch(Build build, Map environment) {
        this.build = build
        this.environment = environment
    }

    static Branch current() { return CURRENT.get() }

    def enter(Closure body) {
        CURRENT.set(this)
        build.turn.lock()
        try {
            return body()
        } finally {
            build.turn.unlock()
        }
    }

    /** Lets the other branches run, and then delivers an abort or a timeout. */
    void pause() {
        build.yieldTurn()
        while (build.suspended) {
            build.yieldTurn()
        }
        if (deadline != null && build.clock >= deadline) {
            deadline = null
            throw new InterruptedException('timed out')
        }
        if (stop != null) {
            Throwable cause = stop
            stop = null
            throw cause
        }
    }
}
