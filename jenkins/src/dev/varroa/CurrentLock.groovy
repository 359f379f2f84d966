package dev.varroa

import com.cloudbees.groovy.cps.NonCPS
import groovy.json.JsonOutput
import groovy.json.JsonSlurperClassic

/** The innermost lock around the code that reads varroa.lock. Outside a block, all of it is null. */
class CurrentLock implements Serializable {
    private static final long serialVersionUID = 1

    final String name
    final String tenant
    final Long token

    CurrentLock(List holds) {
        Map innermost = holds.isEmpty() ? [:] : holds.last()
        name = innermost.name
        tenant = innermost.tenant
        token = innermost.token
    }

    /** Reads VARROA_MITE_HOLDS: for each enclosing block, outermost first, its locks and its hold. */
    @NonCPS
    static List holds(String variable) {
        return variable ? (List) new JsonSlurperClassic().parseText(variable) : []
    }

    /**
     * Returns the enclosing locks that have a name, each with its tenant and token. With no tenant, any owner's will do.
     * A lock has the token of the outermost block that names it, since the others only re-enter it.
     */
    @NonCPS
    static List named(String variable, String name, String tenant) {
        Map byOwner = [:]
        for (Map block : holds(variable)) {
            for (Map lock : [block] + block.also) {
                String owner = lock.tenant ?: block.tenant
                if (lock.name == name && (!tenant || owner == tenant) && !byOwner.containsKey(owner)) {
                    byOwner.put(owner, [name: name, tenant: owner, token: block.token])
                }
            }
        }
        return new ArrayList(byOwner.values())
    }

    /** Returns the environment of a block, for withEnv. */
    @NonCPS
    static List variables(List enclosing, String name, String tenant, Map hold, List also) {
        List holds = enclosing + [[name: name, tenant: tenant, token: hold.token, hold: hold, also: also]]
        return [
            'VARROA_LOCK_NAME=' + name, 'VARROA_LOCK_TENANT=' + tenant, 'VARROA_LOCK_TOKEN=' + hold.token,
            'VARROA_MITE_HOLDS=' + JsonOutput.toJson(holds),
        ]
    }
}
