package jenkins.model

import hudson.model.Item
import hudson.model.Job
import org.springframework.security.access.AccessDeniedException
import standin.Branch

/** Stands in for the tree of jobs and folders, in which names ignore case. */
class Jenkins {
    static Jenkins get() { return new Jenkins() }

    /** A path starts in the folder of the context. If that leads nowhere, it is tried as a full name. */
    Item getItem(String path, Item context) {
        List<String> reached = path.startsWith('/') ? null : context.fullName.tokenize('/').init()
        for (String part : path.tokenize('/')) {
            if (reached == null || part == '.') {
                continue
            }
            if (part == '..') {
                reached = reached ? reached.init() : null
            } else {
                reached = getItemByFullName((reached + part).join('/'))?.fullName?.tokenize('/')
            }
        }
        return getItemByFullName(reached ? reached.join('/') : path)
    }

    Item getItemByFullName(String fullName) {
        Map given = Branch.current().build.given
        List<String> parts = fullName.tokenize('/')
        if (parts && given.unreadable?.equalsIgnoreCase(parts[0])) {
            throw new AccessDeniedException()
        }
        List<String> jobs = [given.job] + (given.jobs ?: [])
        String found = jobs.collect { it.tokenize('/').take(parts.size()).join('/') }.
            find { it.equalsIgnoreCase(parts.join('/')) }
        return found in jobs ? new Job(fullName: found) : found ? new Item(fullName: found) : null
    }
}
