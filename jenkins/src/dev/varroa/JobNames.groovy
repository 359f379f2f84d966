package dev.varroa

import com.cloudbees.groovy.cps.NonCPS
import hudson.model.Job
import jenkins.model.Jenkins
import org.jenkinsci.plugins.workflow.cps.CpsThread
import org.springframework.security.access.AccessDeniedException

/** Turns the job of a build step into a full name. A script may call these, so none returns an object of Jenkins. */
class JobNames {
    /** Returns the full name of the calling build's job. */
    @NonCPS
    static String own() {
        return CpsThread.current().getExecution().getOwner().getExecutable().getParent().getFullName()
    }

    /**
     * Returns the full name of what Jenkins would start. A job that Jenkins does not show may be another slot's or
     * another tenant's, so that gets the name that it would have. Null means that the path can name no job.
     */
    @NonCPS
    static String resolve(String path) {
        try {
            def job = CpsThread.current().getExecution().getOwner().getExecutable().getParent()
            return Jenkins.get().getItem(path, job)?.getFullName() ?: spell(follow(path))
        } catch (AccessDeniedException ignored) {
            return follow(path).join('/') ?: null
        }
    }

    /** Jenkins tries a path from the caller's folder, and then from the top. With no job to find, the first name decides. */
    @NonCPS
    private static List<String> follow(String path) {
        List<String> folder = own().tokenize('/').init()
        List<String> parts = path.tokenize('/')
        boolean fromTop = path.startsWith('/') || folder && parts.size() > 1 && parts[0].equalsIgnoreCase(folder[0])
        List<String> reached = fromTop ? [] : folder
        for (String part : parts) {
            if (part == '..' && reached.isEmpty()) {
                return []
            }
            reached = part == '..' ? reached.init() : part == '.' ? reached : reached + part
        }
        return reached
    }

    /** Jenkins ignores case and the recorder does not, so the folders that exist here are spelt as they are. */
    @NonCPS
    private static String spell(List<String> parts) {
        String name = null
        for (String part : parts) {
            name = name == null ? part : name + '/' + part
            name = Jenkins.get().getItemByFullName(name)?.getFullName() ?: name
        }
        return name
    }

    /** To build a folder, such as a multibranch project, is to scan it. That has no run, and so no home slot. */
    @NonCPS
    static boolean isFolder(String fullName) {
        def item = Jenkins.get().getItemByFullName(fullName)
        return item != null && !(item instanceof Job)
    }

    /** Two jobs in one top folder are always one tenant's, and so are two that are in no folder. */
    @NonCPS
    static boolean shareTopFolder(String one, String other) {
        return one.tokenize('/').init().take(1) == other.tokenize('/').init().take(1)
    }
}
