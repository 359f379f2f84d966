// Stand-ins for the parts of Jenkins that the hooks use, and the checks. The mite's roles come on standard input.
import groovy.json.JsonSlurper
import java.util.regex.Pattern

def loader = new GroovyClassLoader()
[
    'package org.springframework.security.core; class Authentication { String name }',
    'package hudson.model; class Queue { static interface Task {} }',
    'package hudson.model; class Job implements hudson.model.Queue.Task { String fullName }',
    '''package jenkins.security
    class ApiTokenProperty {
        List tokens = []
        void revokeAllTokens() { tokens.clear() }
        void addFixedNewToken(String name, String token) { assert token ==~ /11[0-9a-f]{32}/; tokens << token }
    }''',
    '''package jenkins.model
    import org.springframework.security.core.Authentication
    class Jenkins {
        static final Authentication ANONYMOUS2 = new Authentication(name: 'anonymous')
        static final Jenkins INSTANCE = new Jenkins()
        static Jenkins get() { INSTANCE }
        def authorizationStrategy, securityRealm
    }''',
    '''package hudson.model
    class User {
        static final Map<String, User> ALL = [:]
        static User getById(String id, boolean create) { create ? ALL.get(id, new User(id: id)) : ALL[id] }
        public String id
        public List owned = [new jenkins.security.ApiTokenProperty()]
        def getProperty(Class type) { owned.find { type.isInstance(it) } }
        def impersonate2() {
            jenkins.model.Jenkins.get().securityRealm.load(this)
            new org.springframework.security.core.Authentication(name: id)
        }
    }''',
    '''package hudson.security
    class HudsonPrivateSecurityRealm {
        static class Details {}
        int created
        void createAccount(String id, String password) { created++; hudson.model.User.getById(id, true).owned << new Details() }
        void load(user) { if (!user.getProperty(Details)) throw new RuntimeException('Password is not set') }
    }''',
    '''package com.michelin.cio.hudson.plugins.rolestrategy
    class RoleBasedAuthorizationStrategy {
        Map items
        Map getGrantedRolesEntries(String type) { assert type == 'projectRoles'; items }
    }''',
    '''package jenkins.security
    abstract class QueueItemAuthenticator {
        abstract org.springframework.security.core.Authentication authenticate2(hudson.model.Queue.Task task)
    }''',
    'package jenkins.security; abstract class QueueItemAuthenticatorProvider { abstract List getAuthenticators() }',
    '''package hudson
    class ExtensionComponent {
        def instance
        double ordinal
        ExtensionComponent(instance, double ordinal) { this.instance = instance; this.ordinal = ordinal }
    }''',
    'package jenkins; abstract class ExtensionComponentSet { abstract public <T> Collection<hudson.ExtensionComponent> find(Class<T> type) }',
    // Like Jenkins's, it is loaded on first use, and is not refreshed before that. It has JCasC's authenticator.
    '''package hudson
    class ExtensionList {
        static final ExtensionList PROVIDERS = new ExtensionList()
        static ExtensionList lookup(Class type) { PROVIDERS }
        List components
        List load() {
            def configured = [authenticate2: { it instanceof hudson.model.Job ? jenkins.model.Jenkins.ANONYMOUS2 : null }]
            components = components ?: [new ExtensionComponent([authenticators: [configured]], 100d)]
        }
        int size() { load().size() }
        void refresh(jenkins.ExtensionComponentSet delta) { components?.addAll(delta.find(Object)) }
        String authenticate(task) {
            def all = load().sort { -it.ordinal }.collectMany { it.instance.authenticators }
            all.findResult { it.authenticate2(task) }?.name ?: 'SYSTEM'
        }
    }''',
].each { loader.parseClass(it) }

def jenkins = loader.loadClass('jenkins.model.Jenkins').get()
def local = loader.loadClass('hudson.security.HudsonPrivateSecurityRealm').newInstance()
def providers = loader.loadClass('hudson.ExtensionList').PROVIDERS
def runHook = { name -> new GroovyShell(loader).evaluate(new File('chart/files/cell', name)) }
def userOf = { job -> providers.authenticate(loader.loadClass('hudson.model.Job').newInstance(fullName: job)) }

def configs = new JsonSlurper().parse(System.in, 'UTF-8')
def reload = { config ->
    def items = [([name: 'developers', pattern: ~'.*']): [[sid: 'dev']] as Set]
    config.jenkins.authorizationStrategy.roleBased.roles.items.each { role ->
        items[[name: role.name, pattern: Pattern.compile(role.pattern)]] = role.entries.collect { [sid: it.user] } as Set
    }
    jenkins.authorizationStrategy =
        loader.loadClass('com.michelin.cio.hudson.plugins.rolestrategy.RoleBasedAuthorizationStrategy').newInstance(items: items)
}

jenkins.securityRealm = local
reload(configs.teams)
runHook('builds.groovy')
def jobs = ['pay/api', 'pay/a/b', 'c++/x', 'équipe/x', 'payroll', 'PAY/api', 'ÉQUIPE/x', 'tools/pay/x']
assert jobs.collect(userOf) == ['b-pay', 'b-pay', 'b-c++', 'b-équipe', 'b', 'anonymous', 'anonymous', 'anonymous']
reload(configs.withController)
assert jobs.collect(userOf) == ['b-pay', 'b-pay', 'b-c++', 'b-équipe', 'b', 'anonymous', 'anonymous', 'b']
assert local.created == 4
assert providers.authenticate([:].asType(loader.loadClass('hudson.model.Queue$Task'))) == 'SYSTEM'

// A directory that lacks the user, and then another strategy.
jenkins.securityRealm = [load: { throw new RuntimeException('no such user') }]
assert userOf('pay/api') == 'anonymous'
jenkins.securityRealm = local
jenkins.authorizationStrategy = 'unsecured'
assert userOf('pay/api') == 'anonymous'

def mite = loader.loadClass('hudson.model.User').getById('robot', true)
def tokens = mite.getProperty(loader.loadClass('jenkins.security.ApiTokenProperty')).tokens
tokens << 'an earlier token'
runHook('mite-user.groovy')
assert tokens == ['11' + 'a' * 32]
assert mite.impersonate2().name == 'robot'
println 'all checks passed'
