package dev.varroa

import com.cloudbees.groovy.cps.NonCPS

/** The steps that read and set a lock's value. */
class LockValues implements Serializable {
    private static final long serialVersionUID = 1

    private static final int MAX_BYTES = 64 * 1024

    private final Step step

    LockValues(Step step) {
        this.step = step
    }

    String read(List arguments) {
        Map options = step.options(arguments, ['name'], [name: 'a name!', tenant: 'text'])
        return step.ask('value', held(options) ?: options).value ?: null
    }

    void write(List arguments) {
        Map options = step.options(arguments, ['name', 'value'], [name: 'a name!', tenant: 'text', value: 'text!'])
        // The mite hangs up on a body that is far too large, which would look like an outage.
        int size = sizeOf(options.value)
        if (size > MAX_BYTES) {
            step.fail('INVALID_ARGUMENT', "the value has ${size} bytes; the limit is 64 KiB")
        }
        Map hold = held(options)
        if (hold == null) {
            step.fail('LOCK_LOST', "no varroa.lock block around this call holds ${Options.label(options)}")
        }
        step.ask('lock/value', hold + [requestId: Step.newId(), value: options.value])
    }

    /** Returns the lock that is meant, with its token, if an enclosing block holds it. Otherwise null. */
    private Map held(Map options) {
        if (options.name.contains('/')) {
            step.fail('INVALID_NAME', "the lock name '${options.name}' has a slash; give the owner as tenant")
        }
        List found = CurrentLock.named(step.script.env.VARROA_MITE_HOLDS, options.name, options.tenant)
        if (found.size() > 1) {
            step.fail('INVALID_ARGUMENT', "this call is inside several tenants' locks named ${options.name}; give the tenant")
        }
        return found.isEmpty() ? null : found[0]
    }

    @NonCPS
    private static int sizeOf(String value) {
        return value.getBytes('UTF-8').length
    }
}
