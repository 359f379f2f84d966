# One of each kind, with every field.
apiVersion: varroa.dev/v1alpha1
kind: Team
metadata: {name: tools}
spec:
  namespaces: [team-tools]
  pipelines:
    profile: jenkins-lts
    agentNamespace: team-tools
    exports:
      - {job: "release/*", callers: [payments, search]}
      - {locks: [deploy-prod, "staging-*"], callers: [payments]}
---
apiVersion: varroa.dev/v1alpha1
kind: Team
metadata: {name: bare}
---
apiVersion: varroa.dev/v1alpha1
kind: Placement
metadata: {name: cell-tools, labels: {tier: production}}
spec:
  generation: 3
  cluster: eu
  namespace: team-tools
  instance: pod-1
  tenants: [{name: tools, slot: 1, slots: 2}, {name: bare, slots: 1, standby: true}]
---
apiVersion: varroa.dev/v1alpha1
kind: JenkinsRole
metadata: {name: tools-builder}
spec: {roleType: Item, permissions: [hudson.model.Item.Read, hudson.model.Item.Build]}
---
apiVersion: varroa.dev/v1alpha1
kind: JenkinsRoleBinding
metadata: {name: tools-builders}
spec:
  roleRef: tools-builder
  subjects: [{kind: Group, name: "cn=tools,ou=teams"}]
  controllerScope: {namespaces: [team-tools]}
  jenkinsScope: {type: Folder, folder: tools, propagate: Subtree}
---
apiVersion: varroa.dev/v1alpha1
kind: JenkinsRoleBinding
metadata: {name: tools-releasers}
spec:
  roleRef: tools-builder
  subjects: [{kind: User, name: "zoë <&> 🐝"}]
  controllerScope: {controllerSelector: {matchExpressions: [{key: tier, operator: In, values: [production]}]}}
  jenkinsScope: {type: Pattern, pattern: "tools/.*-production"}
---
apiVersion: varroa.dev/v1alpha1
kind: VarroaRole
metadata: {name: tools-on-call}
spec:
  apiRules: [{resources: [fleetlocks], verbs: [read, release]}]
  jenkinsRoleRef: varroa-viewer
---
apiVersion: varroa.dev/v1alpha1
kind: VarroaRoleBinding
metadata: {name: tools-on-call}
spec:
  roleRef: tools-on-call
  subjects: [{kind: User, name: pager}]
  scope: {namespaces: [team-tools], controllerSelector: {matchLabels: {tier: production}}}
---
apiVersion: varroa.dev/v1alpha1
kind: VarroaRoleBinding
metadata: {name: tools-readers}
spec:
  roleRef: viewer
  subjects: [{kind: Group, name: tools-team}]
  scope: {tenants: [{name: tools, jobs: ["**"]}]}
