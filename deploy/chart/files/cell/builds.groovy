// Runs each build as the user of the role "varroa:builds/..." that covers its job, and otherwise as anonymous.
// The mite writes those roles. Nothing in a job's configuration takes part, so a tenant has no say in it.
import com.michelin.cio.hudson.plugins.rolestrategy.RoleBasedAuthorizationStrategy
import hudson.ExtensionComponent
import hudson.ExtensionList
import hudson.model.Job
import hudson.model.Queue
import hudson.model.User
import hudson.security.HudsonPrivateSecurityRealm
import java.util.logging.Level
import java.util.logging.Logger
import jenkins.ExtensionComponentSet
import jenkins.model.Jenkins
import jenkins.security.QueueItemAuthenticator
import jenkins.security.QueueItemAuthenticatorProvider
import org.springframework.security.core.Authentication

class VarroaBuildUser extends QueueItemAuthenticator {
    @Override
    Authentication authenticate2(Queue.Task task) {
        // A node block takes the user of its build by itself. A folder's scan is no build.
        if (!(task instanceof Job)) {
            return null
        }
        try {
            String id = userOf(task.fullName)
            return id == null ? Jenkins.ANONYMOUS2 : account(id).impersonate2()
        } catch (Exception e) {
            // Thrown on, it would stop the queue for every job.
            Logger.getLogger('varroa').log(Level.WARNING, task.fullName + ' runs as anonymous', e)
            return Jenkins.ANONYMOUS2
        }
    }

    static String userOf(String job) {
        def strategy = Jenkins.get().authorizationStrategy
        if (!(strategy instanceof RoleBasedAuthorizationStrategy)) {
            return null
        }
        def role = strategy.getGrantedRolesEntries('projectRoles').find {
            it.key.name.startsWith('varroa:builds/') && it.key.pattern.matcher(job).matches()
        }
        return role?.value?.size() == 1 ? role.value.first().sid : null
    }

    // A pipeline keeps only its user's name, and asks the security realm for it again, so the account must exist.
    static User account(String id) {
        def realm = Jenkins.get().securityRealm
        def user = User.getById(id, true)
        if (realm instanceof HudsonPrivateSecurityRealm && !user.getProperty(HudsonPrivateSecurityRealm.Details)) {
            realm.createAccount(id, UUID.randomUUID().toString())
        }
        return user
    }
}

class VarroaAuthenticators extends QueueItemAuthenticatorProvider {
    @Override
    List<QueueItemAuthenticator> getAuthenticators() { [new VarroaBuildUser()] }
}

class VarroaExtensions extends ExtensionComponentSet {
    @Override
    Collection find(Class type) { [new ExtensionComponent(new VarroaAuthenticators(), 200d)] }
}

// It must come before the configured authenticators, whose ordinal is 100, and add() would give it 0.
// refresh() does nothing until the list has been loaded.
def providers = ExtensionList.lookup(QueueItemAuthenticatorProvider)
providers.size()
providers.refresh(new VarroaExtensions())
