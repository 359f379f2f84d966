package standin

import hudson.model.Job
import hudson.model.ParametersAction
import java.util.concurrent.TimeUnit
import java.util.concurrent.locks.Condition
import java.util.concurrent.locks.ReentrantLock
import org.jenkinsci.plugins.workflow.steps.FlowInterruptedException

/** One build. As in Jenkins, only one of its branches runs at a time, and only steps let another in. */
class Build {
    final ReentrantLock turn = new ReentrantLock(true)
    final Condition changed = turn.newCondition()
    /** The command that started it. */
    final Map given
    final Map controller
    final Journal journal = new Journal()
    /** Oldest first. */
    final List<Branch> branches = []
    /** Those that have an interruption coming, in the order in which they get it. */
    final List<Branch> interrupted = []
    final Set<String> answered = [] as Set
    long clock = 1767225600000
    /** How often the test has moved the clock. */
    long moves
    int flowNodes
    /** For how long the mite has held calls back, and with them all the branches. */
    long blockedMs
    /** No Groovy runs, as after "Pause" or "Prepare for shutdown". */
    boolean paused

    private String crashAfter

    Build(Map given) {
        this.given = given
        controller = given.controller
        crashAfter = given.crashAfter
        newRoot()
    }

    // What the library asks of Jenkins's own build object, and of its execution.
    Job getParent() { return new Job(fullName: given.job) }

    int getNumber() { return given.number }

    long getTimeInMillis() { return 1767225600000 }

    String getAbsoluteUrl() { return "https://jenkins.example/${given.number}/" }

    def getAction(Class type) { return given.parameters ? new ParametersAction(values: given.parameters) : null }

    List<Branch> getCurrentHeads() { return branches.findAll { it.children.isEmpty() } }

    void log(String text) { Main.emit(id: given.id, log: text) }

    /** Comes between the library and the mite. A long poll takes time on the build's clock only, unless told otherwise. */
    def call(String name, Map arguments, Closure send) {
        long waitMs = given.longPolls ? 0 : arguments.waitMs ?: 0
        def answer = journal.remember { send(name, waitMs ? arguments + [waitMs: 0] : arguments) }
        if (given.keepsTime && !answer.done) {
            clock += waitMs
            blockedMs += waitMs
        }
        if (name == crashAfter) {
            crash()
        }
        return answer
    }

    /** The old thread never goes on, since a crash runs no finally block. */
    private void crash() {
        assert branches.size() == 1
        crashAfter = null
        journal.rewind()
        newRoot()
        log('Resuming build after Jenkins restart')
        Thread.startDaemon { runPipeline() }
        turn.newCondition().awaitUninterruptibly()
    }

    private void newRoot() {
        branches.clear()
        new Branch(this, null, [JOB_NAME: given.job])
    }

    void obey(Map command) {
        if (command.op == 'start') {
            runPipeline()
            return
        }
        turn.lock()
        switch (command.op) {
            case 'abort': branches[0]?.interrupt(FlowInterruptedException.because('aborted')); break
            case 'answer': answered << command.text; break
            case 'pause': paused = true; break
            case 'resume': paused = false; break
            case 'advance': advance(command.ms); break
        }
        changed.signalAll()
        Map report = [id: given.id, obeyed: true, flowNodes: flowNodes, blockedMs: blockedMs]
        turn.unlock()
        Main.emit(report)
    }

    /** A build that keeps time lives through each of its sleeps. Any other jumps, and tries once more. */
    private void advance(long ms) {
        long target = clock + ms
        while (given.keepsTime && settle() && clock < target) {
            moveTo((branches*.due.findAll() + branches*.deadlines.flatten() + target).min())
        }
        moveTo(target)
        settle()
    }

    private void moveTo(long time) {
        clock = Math.max(clock, time)
        moves++
        for (Branch branch : branches) {
            if (branch.deadlines.removeAll { it <= clock }) {
                branch.interrupt(FlowInterruptedException.because('timed out'))
            }
        }
    }

    /** Lets the branches run until all of them wait, and reports whether the build can go on. */
    private boolean settle() {
        while (!paused && !branches.every { it.isIdle() }) {
            changed.signalAll()
            changed.await(40, TimeUnit.MILLISECONDS)
        }
        return !paused && !branches.isEmpty()
    }

    private void runPipeline() {
        Map outcome = [id: given.id, ended: true]
        try {
            Class script
            synchronized (Main.library) {
                script = Main.library.parseClass((String) given.script, "Jenkinsfile${given.id}.groovy")
            }
            outcome.value = branches[0].enter { String.valueOf(script.newInstance().run()) }
        } catch (AbortException | InterruptedException e) {
            outcome.error = e.message
        } catch (Throwable t) {
            StringWriter trace = new StringWriter()
            org.codehaus.groovy.runtime.StackTraceUtils.deepSanitize(t).printStackTrace(new PrintWriter(trace))
            outcome.error = "unexpected: ${trace}"
        }
        Main.emit(outcome)
    }
}
