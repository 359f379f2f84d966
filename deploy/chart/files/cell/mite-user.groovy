// Gives the mite's user the API token that the mite has, and no other. JCasC cannot set one.
import hudson.model.User
import hudson.security.HudsonPrivateSecurityRealm
import jenkins.model.Jenkins
import jenkins.security.ApiTokenProperty

def id = System.getenv('VARROA_JENKINS_USER')
def token = new File(System.getenv('VARROA_JENKINS_TOKEN_FILE')).getText('UTF-8').trim()

// Jenkins accepts a token only from a user whom its security realm knows. Nobody learns this password.
def realm = Jenkins.get().securityRealm
if (realm instanceof HudsonPrivateSecurityRealm) {
    realm.createAccount(id, UUID.randomUUID().toString())
}
def tokens = User.getById(id, true).getProperty(ApiTokenProperty)
tokens.revokeAllTokens()
tokens.addFixedNewToken('varroa', token)
