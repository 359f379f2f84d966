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
    /** Those of the block's locks that are in a pool, each with its name and properties. */
    final List<Map> members

    CurrentLock(List holds, String membersVariable) {
        Map innermost = holds.isEmpty() ? [:] : holds.last()
        name = innermost.name
        tenant = innermost.tenant
        token = innermost.token
        members = holds.isEmpty() ? null : (List) new JsonSlurperClassic().parseText(membersVariable ?: '[]')
    }

    /** Reads VARROA_MITE_HOLDS: for each enclosing block, outermost first, its locks and its hold. */
    @NonCPS
    static List holds(String variable) {
        return variable ? (List) new JsonSlurperClassic().parseText(variable) : []
    }

    /** Returns the hold of each enclosing block. One that blocks share by re-entry comes once. */
    @NonCPS
    static List distinctHolds(String variable) {
        return holds(variable).collect { it.hold }.unique()
    }

    /**
     * Returns the enclosing locks that have a name, each with its tenant and token. With no tenant, any owner's will do.
     * A lock has the token of the outermost block that names it, since the others only re-enter it.
     */
    @NonCPS
    static List named(String variable, String name, String tenant) {
        Map byOwner = [:]
        for (Map block : holds(variable)) {
            for (Map lock : block.locks) {
                if (lock.name == name && (!tenant || lock.tenant == tenant) && !byOwner.containsKey(lock.tenant)) {
                    byOwner.put(lock.tenant, [name: name, tenant: lock.tenant, token: block.token])
                }
            }
        }
        return new ArrayList(byOwner.values())
    }

    /** Returns the environment of a block, for withEnv. None is empty, which withEnv would take for "unset". */
    @NonCPS
    static List variables(List enclosing, Map options, Map grant) {
        List named = options.pool == null ? [grant] + (options.also ?: []) : grant.members
        List locks = named.collect { [name: it.name, tenant: it.tenant ?: grant.tenant] }.unique()
        List holds = enclosing + [[name: grant.name, tenant: grant.tenant, token: grant.token, hold: grant.hold, locks: locks]]
        return [
            'VARROA_LOCK_NAME=' + grant.name, 'VARROA_LOCK_TENANT=' + grant.tenant, 'VARROA_LOCK_TOKEN=' + grant.token,
            'VARROA_LOCK_NAMES=' + locks.collect { it.name }.join(','), 'VARROA_LOCK_MEMBERS=' + json(grant.members ?: []),
            'VARROA_MITE_HOLDS=' + json(holds),
        ]
    }

    /** Returns the name of a variable that Linux would pass to no program, or null. */
    @NonCPS
    static String tooLarge(List variables) {
        return variables.find { it.length() >= 128 * 1024 }?.find('[A-Z_]+')
    }

    /**
     * Writes JSON that is all ASCII, so that no agent's locale changes it. It has no dollar sign either: withEnv and sh
     * pass one on as it is, but Jenkins's launcher expands it for any step that does not escape it.
     */
    @NonCPS
    private static String json(List value) {
        return JsonOutput.toJson(value).replace('$', '\\' + 'u0024')
    }
}
