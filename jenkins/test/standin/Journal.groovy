package standin

/**
 * Stands in for a build's saved program. Plain Groovy cannot save a stack, so after a crash the pipeline runs again
 * from its start, and is given the ids and the mite's answers that it had up to its last save point. That is only
 * right for a build that has had one branch so far, and has run no program.
 */
class Journal {
    private final List saved = []
    private final List unsaved = []
    private final Deque replay = new ArrayDeque()

    def remember(Closure source) {
        if (replay) {
            return replay.poll()
        }
        unsaved << source()
        return unsaved.last()
    }

    void save() {
        saved.addAll(unsaved)
        unsaved.clear()
    }

    void rewind() {
        unsaved.clear()
        replay.addAll(saved)
    }
}
