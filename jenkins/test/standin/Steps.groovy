package standin

import java.util.concurrent.TimeUnit
import jenkins.model.Jenkins
import org.jenkinsci.plugins.workflow.steps.FlowInterruptedException

/** Stand-ins for Jenkins's steps, after the source of the Pipeline plugins. */
class Steps implements Serializable {
    /** What string(...) and the like give: a symbol with its arguments. */
    static class Describable implements Serializable {
        String symbol
        Map arguments
    }

    /** A step that ends at once is one flow node, and no save point. */
    private static Branch step(String name) {
        CpsRules.transformed("the step ${name}")
        Branch branch = Branch.current()
        branch.build.flowNodes++
        return branch
    }

    /** A step with a block has a start node and an end node. Jenkins saves it, with all that the block can reach. */
    private static Branch blockStep(String name, Object block) {
        CpsRules.saved(block)
        Branch branch = step(name)
        branch.build.flowNodes++
        return branch
    }

    /** Each run of a block has two nodes more. */
    private static Object body(Closure block) {
        Build build = Branch.current().build
        build.flowNodes += 2
        build.journal.save()
        return block()
    }

    void echo(String text) { step('echo').build.log(text) }

    void error(String text) {
        step('error')
        throw new AbortException(text)
    }

    boolean isUnix() { return step('isUnix').environment.OS != 'Windows_NT' }

    String libraryResource(String path) {
        step('libraryResource')
        return new File('resources', path).getText('UTF-8')
    }

    void input(String text) {
        Branch branch = step('input')
        branch.build.log("input: ${text}")
        branch.await { branch.build.answered.contains(text) }
    }

    void sleep(Map options) {
        assert options.time instanceof Integer
        step('sleep').sleepFor(TimeUnit.valueOf(options.unit).toMillis(options.time))
    }

    /** As in Jenkins, the first = ends the name, nothing is expanded, and an empty value removes the variable. */
    def withEnv(List<String> variables, Closure block) {
        Branch branch = blockStep('withEnv', block)
        Map outer = branch.environment
        branch.environment = (outer + variables.collectEntries { String it -> it.split('=', 2) as List }).findAll { it.value != '' }
        try {
            return body(block)
        } finally {
            branch.environment = outer
        }
    }

    /** It interrupts the block at the limit, and once more if the block is still there a minute later. */
    def timeout(Map options, Closure block) {
        Branch branch = blockStep('timeout', block)
        long limit = branch.build.clock + TimeUnit.valueOf(options.unit).toMillis(options.time)
        List<Long> deadlines = [limit, limit + 60000]
        branch.deadlines.addAll(deadlines)
        try {
            return body(block)
        } finally {
            branch.deadlines.removeAll(deadlines)
        }
    }

    void catchError(Map options = [:], Closure block) {
        Branch branch = blockStep('catchError', block)
        try {
            body(block)
        } catch (Exception e) {
            if (options.catchInterruptions == false && e instanceof FlowInterruptedException && e.actualInterruption) {
                throw e
            }
            branch.build.log("caught: ${e.message}")
        }
    }

    void waitUntil(Map options, Closure block) {
        Branch branch = blockStep('waitUntil', block)
        assert ['quiet', 'initialRecurrencePeriod'].containsAll(options.keySet())
        long pause = options.initialRecurrencePeriod ?: 250
        while (true) {
            Object done = body(block)
            assert done instanceof Boolean
            if (done) {
                return
            }
            branch.sleepFor(pause)
            pause = Math.min((long) (pause * 1.2), 15000L)
        }
    }

    /**
     * It ends when all branches have, and throws the first failure. With failFast, that failure interrupts the
     * other branches, even if it is itself an interruption that they have already had.
     */
    void parallel(Map options) {
        Branch parent = blockStep('parallel', options)
        List<Throwable> failures = []
        options.findAll { it.key != 'failFast' }.each { String name, Closure block ->
            Branch branch = new Branch(parent.build, parent, new HashMap(parent.environment))
            Thread.startDaemon {
                branch.enter {
                    try {
                        body(block)
                    } catch (Throwable t) {
                        failures << t
                        branch.end()
                        if (options.failFast && failures.size() == 1 && parent.children) {
                            parent.interrupt(FlowInterruptedException.because("failed in branch ${name}"))
                        }
                    }
                }
            }
        }
        parent.await { parent.children.isEmpty() }
        if (failures) {
            throw failures.first()
        }
    }

    void sh(String script) { sh(script: script) }

    /** As in Jenkins, a script with no interpreter line is traced into the log, and goes on while its build is paused. */
    String sh(Map options) {
        Branch branch = step('sh')
        File file = File.createTempFile('script', '.sh'), out = File.createTempFile('out', '.txt'), log = File.createTempFile('log', '.txt')
        file.setText((String) options.script, 'UTF-8')
        ProcessBuilder builder = new ProcessBuilder(['/bin/sh'] + (options.script.startsWith('#!') ? [] : ['-xe']) + [file.path])
        builder.directory(new File((String) branch.build.given.workspace)).redirectOutput(out).redirectError(log)
        builder.environment().putAll([PATH: (String) branch.build.controller.PATH] + branch.environment)
        Process process = builder.start()
        try {
            branch.await { !process.isAlive() }
            branch.build.log(log.getText('UTF-8') + (options.returnStdout ? '' : out.getText('UTF-8')))
            if (process.exitValue() != 0) {
                throw new AbortException("script returned exit code ${process.exitValue()}")
            }
            return options.returnStdout ? out.getText('UTF-8') : null
        } finally {
            process.destroy()
            [file, out, log]*.delete()
        }
    }

    /** Jenkins's own build step, which starts any job that it finds. Its value shows what it was given. */
    def build(Object... arguments) {
        Build build = step('build').build
        if (arguments.length != 1) {
            throw new IllegalArgumentException("Expected named arguments but got ${arguments}")
        }
        Map options = arguments[0] instanceof Map ? arguments[0] : [job: arguments[0]]
        def item = options.job == null ? null : Jenkins.get().getItem("${options.job}", build.getParent())
        if (item == null) {
            throw new AbortException("No item named ${options.job} found")
        }
        build.log("Scheduling project: ${item.fullName}")
        return options.wait == false ? null : [fullProjectName: item.fullName, given: arguments[0]]
    }

    /** The step of the Lockable Resources plugin, which knows one controller only. */
    def lock(Object... arguments) { step('lock').build.log('Lock acquired by Jenkins') }

    def methodMissing(String name, Object arguments) {
        if (name in ['string', 'text', 'booleanParam', 'password']) {
            return new Describable(symbol: name, arguments: arguments[0])
        }
        throw new NoSuchMethodError("No such DSL method '${name}' found among steps")
    }
}
