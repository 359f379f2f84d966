package standin

import java.util.concurrent.TimeUnit

/** Stand-ins for Jenkins's steps and global variables. Every pipeline and the library's variable extend this. */
abstract class Steps extends Script implements Serializable {
    static class Env implements Serializable {
        def getProperty(String name) { return Branch.current().environment[name] }

        void setProperty(String name, Object value) { Branch.current().environment[name] = value }
    }

    def getEnv() { return new Env() }

    def getVarroa() {
        Map variables = Branch.current().build.variables
        return variables.varroa ?: (variables.varroa = Main.library.loadClass('varroa').newInstance())
    }

    /** Jenkins may save the build at any step, with all that the step's block can reach. */
    private static Branch step(String name, Object block = null) {
        CpsRules.transformed("the step ${name}")
        CpsRules.saved(block)
        return Branch.current()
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
        while (!branch.build.answered.contains(text)) {
            branch.pause()
        }
    }

    /** As in Jenkins, the first = ends the name, nothing is expanded, and an empty value removes the variable. */
    def withEnv(List<String> variables, Closure block) {
        Branch branch = step('withEnv', block)
        Map outer = branch.environment
        branch.environment = (outer + variables.collectEntries { String it -> it.split('=', 2) as List }).findAll { it.value != '' }
        try {
            return block()
        } finally {
            branch.environment = outer
        }
    }

    def timeout(Map options, Closure block) {
        Branch branch = step('timeout', block)
        branch.deadline = branch.build.clock + TimeUnit.valueOf(options.unit).toMillis(options.time)
        try {
            return block()
        } finally {
            branch.deadline = null
        }
    }

    void waitUntil(Map options, Closure block) {
        Branch branch = step('waitUntil', block)
        assert ['quiet', 'initialRecurrencePeriod'].containsAll(options.keySet())
        Object wait = new Object()
        branch.build.waits[wait] = 0L
        try {
            while (true) {
                long began = branch.build.clock
                Object done = block()
                assert done instanceof Boolean
                if (done) {
                    return
                }
                branch.build.waits[wait] = began
                branch.pause()
            }
        } finally {
            branch.build.waits.remove(wait)
        }
    }

    /** It ends when all branches have, and throws the first failure. */
    void parallel(Map options) {
        Branch parent = step('parallel', options)
        List<Throwable> failures = []
        List<Branch> running = []
        options.findAll { it.key != 'failFast' }.each { String name, Closure block ->
            Branch branch = new Branch(parent.build, new HashMap(parent.environment))
            running << branch
            Thread.startDaemon {
                branch.enter {
                    try {
                        block()
                    } catch (Throwable t) {
                        if (options.failFast && !failures) {
                            running.each { it.stop = new InterruptedException("failed in branch ${name}") }
                        }
                        failures << t
                    }
                    running.remove(branch)
                }
            }
        }
        while (running) {
            try {
                parent.pause()
            } catch (InterruptedException e) {
                running.each { it.stop = e }
            }
        }
        if (failures) {
            throw failures.first()
        }
    }

    void sh(String script) { sh(script: script) }

    /** As in Jenkins, a script with no interpreter line is traced into the log. */
    String sh(Map options) {
        Branch branch = step('sh')
        File file = File.createTempFile('script', '.sh'), out = File.createTempFile('out', '.txt'), log = File.createTempFile('log', '.txt')
        file.setText((String) options.script, 'UTF-8')
        ProcessBuilder builder = new ProcessBuilder(['/bin/sh'] + (options.script.startsWith('#!') ? [] : ['-xe']) + [file.path])
        builder.directory(new File((String) branch.build.given.workspace)).redirectOutput(out).redirectError(log)
        builder.environment().putAll([PATH: (String) branch.build.controller.PATH] + branch.environment)
        Process process = builder.start()
        try {
            while (process.isAlive()) {
                branch.pause()
            }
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

    /** Not a step: gives a value as it would be after a restart of Jenkins. */
    def restored(Object value) {
        return new ByteArrayInputStream(CpsRules.bytes(value)).withObjectInputStream(Main.library) { it.readObject() }
    }
}
