package standin

import org.codehaus.groovy.runtime.InvokerHelper
import org.jenkinsci.plugins.workflow.cps.GlobalVariable

/** Stands in for CpsScript, which every pipeline and each of a library's variables extends. */
abstract class PipelineScript extends Script implements Serializable {
    static class Env implements Serializable {
        def getProperty(String name) { return Branch.current().environment[name] }

        void setProperty(String name, Object value) { Branch.current().environment[name] = value }
    }

    def getEnv() { return new Env() }

    Map getParams() { return Collections.unmodifiableMap(Branch.current().build.given.parameters ?: [:]) }

    Steps getSteps() { return new Steps() }

    /** A method that the script lacks is a closure of its binding, or else a global variable, or else a step. */
    @Override
    final Object invokeMethod(String name, Object arguments) {
        boolean callable = binding.hasVariable(name) && binding.getVariable(name) instanceof Closure
        if (callable || isGlobal(name)) {
            return InvokerHelper.invokeMethod(variable(name), 'call', arguments)
        }
        return InvokerHelper.invokeMethod(getSteps(), name, arguments)
    }

    @Override
    Object getProperty(String name) { return isGlobal(name) ? variable(name) : super.getProperty(name) }

    private static boolean isGlobal(String name) { return GlobalVariable.forRun(Branch.current().build).any { it.name == name } }

    /** A global variable lives in the binding, so that an assignment with no def replaces it. */
    private Object variable(String name) {
        if (!binding.hasVariable(name)) {
            binding.setVariable(name, Main.library.loadClass(name).newInstance())
        }
        return binding.getVariable(name)
    }

    /** Not a step: gives a value as it would be after a restart of Jenkins. */
    def restored(Object value) {
        return new ByteArrayInputStream(CpsRules.bytes(value)).withObjectInputStream(Main.library) { it.readObject() }
    }
}
