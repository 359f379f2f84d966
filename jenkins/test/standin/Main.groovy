package standin

import com.cloudbees.groovy.cps.NonCPS
import groovy.json.JsonOutput
import groovy.json.JsonSlurperClassic
import org.codehaus.groovy.control.CompilerConfiguration
import org.jenkinsci.plugins.workflow.cps.CpsThread

/** Runs pipelines for the Go tests: each line of input is a command for one build, and each line of output an event. */
class Main {
    private static final List STAND_INS = [NonCPS, CpsThread] // loaded here, so that the library finds them compiled

    static GroovyClassLoader library

    static synchronized void emit(Map event) {
        System.out.println(JsonOutput.toJson(event))
    }

    static void main(String[] arguments) {
        // Each build has a controller's environment and a clock of its own, which moves only when told to.
        System.metaClass.static.getenv = { String name -> Branch.current().build.controller[name] }
        System.metaClass.static.currentTimeMillis = { -> Branch.current().build.clock }

        CompilerConfiguration configuration = new CompilerConfiguration(scriptBaseClass: Steps.name, sourceEncoding: 'UTF-8')
        configuration.addCompilationCustomizers(new CpsRules())
        library = new GroovyClassLoader(Main.classLoader, configuration)
        library.addClasspath('src')
        library.addClasspath('vars')
        library.loadClass('varroa')
        emit(version: GroovySystem.version)

        Map builds = [:]
        System.in.eachLine('UTF-8') { String line ->
            Map command = new JsonSlurperClassic().parseText(line)
            if (command.op == 'start') {
                builds[command.id] = new Build(command)
            }
            Build build = builds[command.id]
            Thread.startDaemon { build.obey(command) }
        }
        System.exit(0)
    }
}
