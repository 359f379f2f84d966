// Jenkins finds a global variable before a step of the same name, so this stands in front of its build step.
import dev.varroa.CoreBuild
import dev.varroa.Options
import dev.varroa.Step

def call(Object... arguments) {
    return new CoreBuild(new Step(this, 'build')).run(Options.listOf(arguments))
}
