package standin

import hudson.model.ParametersAction
import java.util.concurrent.locks.ReentrantLock

/** One build. As in Jenkins, only one of its branches runs at a time, and only steps let another in. */
class Build {
    final ReentrantLock turn = new ReentrantLock(true)
    final Map given
    final Map controller
    final Branch root
    /** For each waitUntil that is under way, the time at which it last began a whole try. */
    final Map<Object, Long> waits = [:]
    final Set<String> answered = [] as Set
    final Map variables = [:]
    long clock = 1767225600000
    boolean suspended
    boolean ended

    Build(Map given) {
        this.given = given
        controller = given.controller
        root = new Branch(this, [JOB_NAME: given.job])
    }

    // What the library asks of Jenkins's own build object.
    def getParent() { return new Expando(getFullName: { -> given.job }) }

    int getNumber() { return given.number }

    long getTimeInMillis() { return 1767225600000 }

    String getAbsoluteUrl() { return "https://jenkins.example/${given.number}/" }

    def getAction(Class type) { return given.parameters ? new ParametersAction(values: given.parameters) : null }

    void log(String text) { Main.emit(id: given.id, log: text) }

    void obey(Map command) {
        if (command.op == 'start') {
            run()
            return
        }
        turn.lock()
        switch (command.op) {
            case 'abort': root.stop = new InterruptedException('aborted'); break
            case 'answer': answered << command.text; break
            case 'suspend': suspended = true; break
            case 'resume': suspended = false; break
            case 'advance': clock += command.ms; break
        }
        while (command.op == 'advance' && !ended && !suspended && waits.values().any { it < clock }) {
            yieldTurn()
        }
        turn.unlock()
        Main.emit(id: given.id, obeyed: true)
    }

    void yieldTurn() {
        turn.unlock()
        Thread.sleep(40)
        turn.lock()
    }

    private void run() {
        Map outcome = [id: given.id, ended: true]
        try {
            Class script
            synchronized (Main.library) {
                script = Main.library.parseClass((String) given.script, "Jenkinsfile${given.id}.groovy")
            }
            outcome.value = root.enter { String.valueOf(script.newInstance().run()) }
        } catch (AbortException | InterruptedException e) {
            outcome.error = e.message
        } catch (Throwable t) {
            StringWriter trace = new StringWriter()
            org.codehaus.groovy.runtime.StackTraceUtils.deepSanitize(t).printStackTrace(new PrintWriter(trace))
            outcome.error = "unexpected: ${trace}"
        }
        ended = true
        Main.emit(outcome)
    }
}
