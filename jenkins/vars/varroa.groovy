// The varroa global variable. varroa.txt has its reference.
import com.cloudbees.groovy.cps.NonCPS
import dev.varroa.Builds
import dev.varroa.CurrentLock
import dev.varroa.FleetLock
import dev.varroa.LockValues
import dev.varroa.RunHandle
import dev.varroa.Step
import groovy.transform.Field

@Field private boolean budgetsChecked = false

RunHandle build(Map options) {
    return new Builds(begin('varroa.build')).start(options)
}

RunHandle lastSuccessful(Map options) {
    return new Builds(begin('varroa.lastSuccessful')).lastSuccessful(options)
}

def lock(Map options, Closure block) {
    return new FleetLock(begin('varroa.lock')).around(options, block)
}

def lock(String name, Closure block) {
    return lock([name: name], block)
}

/** The property varroa.lock. The environment is the one thing that Jenkins keeps apart for each branch. */
@NonCPS
CurrentLock getLock() {
    return new CurrentLock(CurrentLock.holds(env.VARROA_MITE_HOLDS), env.VARROA_LOCK_MEMBERS)
}

String lockValue(Map options) {
    return new LockValues(begin('varroa.lockValue')).read(options)
}

String lockValue(String name) {
    return lockValue([name: name])
}

void setLockValue(Map options) {
    new LockValues(begin('varroa.setLockValue')).write(options)
}

void setLockValue(String name, value) {
    setLockValue([name: name, value: value])
}

void summary(text) {
    begin('varroa.summary').ask('summary', [requestId: Step.newId(), text: text == null ? '' : "${text}".toString()])
}

private Step begin(String name) {
    Step step = new Step(this, name)
    if (!budgetsChecked) {
        budgetsChecked = true
        step.warnOfBudgets()
    }
    return step
}
