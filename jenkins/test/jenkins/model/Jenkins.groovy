package jenkins.model

import org.springframework.security.access.AccessDeniedException
import standin.Branch

/** Stands in for the tree of jobs and folders, in which names ignore case. */
class Jenkins {
    static class Item {
        String fullName
    }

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
        String found = ([given.job] + (given.jobs ?: [])).collect { it.tokenize('/').take(parts.size()).join('/') }.
            find { it.equalsIgnoreCase(parts.join('/')) }
        return found ? new Item(fullName: found) : null
    }
}
