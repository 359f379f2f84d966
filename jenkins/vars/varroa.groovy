// The varroa global variable. varroa.txt has its reference.
//
// Each method takes any arguments. Jenkins passes a call that fits no method on to its own step of that name.
import com.cloudbees.groovy.cps.NonCPS
import dev.varroa.Builds
import dev.varroa.CurrentLock
import dev.varroa.FleetLock
import dev.varroa.LockValues
import dev.varroa.Options
import dev.varroa.RunHandle
import dev.varroa.Step
import groovy.transform.Field

@Field private boolean budgetsChecked = false

RunHandle build(Object... arguments) {
    return new Builds(begin('varroa.build')).build(Options.listOf(arguments))
}

RunHandle lastSuccessful(Object... arguments) {
    return new Builds(begin('varroa.lastSuccessful')).lastSuccessful(Options.listOf(arguments))
}

def lock(Object... arguments) {
    return new FleetLock(begin('varroa.lock')).around(Options.listOf(arguments))
}

/** The property varroa.lock. The environment is the one thing that Jenkins keeps apart for each branch. */
@NonCPS
CurrentLock getLock() {
    return new CurrentLock(CurrentLock.holds(env.VARROA_MITE_HOLDS), env.VARROA_LOCK_MEMBERS)
}

String lockValue(Object... arguments) {
    return new LockValues(begin('varroa.lockValue')).read(Options.listOf(arguments))
}

void setLockValue(Object... arguments) {
    new LockValues(begin('varroa.setLockValue')).write(Options.listOf(arguments))
    return // under Jenkins's interpreter, even a void method gives the value of its last statement
}

void summary(Object... arguments) {
    Step step = begin('varroa.summary')
    List given = Options.listOf(arguments)
    if (given.size() != 1) {
        step.fail('INVALID_ARGUMENT', 'this step takes one argument, the text')
    }
    def text = given[0]
    if (text instanceof Map || text instanceof Closure) {
        text = step.options(given, ['text'], [text: 'text']).text
    }
    step.ask('summary', [requestId: Step.newId(), text: text == null ? '' : "${text}".toString()])
    return
}

private Step begin(String name) {
    Step step = new Step(this, name)
    if (!budgetsChecked) {
        budgetsChecked = true
        step.warnOfBudgets()
    }
    return step
}
