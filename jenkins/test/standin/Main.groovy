package standin

import com.cloudbees.groovy.cps.NonCPS
import groovy.json.JsonOutput
import groovy.json.JsonSlurperClassic
import hudson.model.Job
import hudson.model.Result
import java.lang.reflect.Method
import jenkins.model.Jenkins
import org.codehaus.groovy.control.CompilerConfiguration
import org.jenkinsci.plugins.workflow.cps.CpsThread
import org.jenkinsci.plugins.workflow.cps.GlobalVariable

/** Runs pipelines for the Go tests: each line of input is a command for one build, and each line of output an event. */
class Main {
    /** Loaded here, so that the library finds them compiled. */
    private static final List STAND_INS = [NonCPS, CpsThread, GlobalVariable, Jenkins, Job, Result]

    static GroovyClassLoader library

    static synchronized void emit(Map event) {
        System.out.println(JsonOutput.toJson(event))
    }

    /** These are what a build gets anew if it runs a second time from its last save point. */
    private static void interceptIdsAndCalls() {
        Method newId = UUID.getMethod('randomUUID')
        UUID.metaClass.static.randomUUID = { -> Branch.current().build.journal.remember { newId.invoke(null) } }
        Class mite = library.loadClass('dev.varroa.Mite')
        Method send = mite.getMethod('send', String, Map)
        mite.metaClass.static.send = { String name, Map arguments ->
            Branch.current().build.call(name, arguments) { String call, Map sent -> send.invoke(null, call, sent) }
        }
    }

    static void main(String[] arguments) {
        // Each build has a controller's environment and a clock of its own, which moves only when told to.
        System.metaClass.static.getenv = { String name -> Branch.current().build.controller[name] }
        System.metaClass.static.currentTimeMillis = { -> Branch.current().build.clock }

        CompilerConfiguration configuration = new CompilerConfiguration(scriptBaseClass: PipelineScript.name, sourceEncoding: 'UTF-8')
        configuration.addCompilationCustomizers(new CpsRules())
        library = new GroovyClassLoader(Main.classLoader, configuration)
        library.addClasspath('src')
        library.addClasspath('vars')
        new File('vars').eachFileMatch(~/.*[.]groovy/) { library.loadClass(it.name - '.groovy') }
        interceptIdsAndCalls()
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
