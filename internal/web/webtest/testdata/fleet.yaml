apiVersion: varroa.dev/v1alpha1
kind: Team
metadata: {name: platform}
spec:
  pipelines:
    exports:
      - {job: release, callers: [payments]}
      - {job: "images/**", callers: [payments, search]}
      - {locks: [deploy-prod, "staging-*"], callers: [payments]}
---
apiVersion: varroa.dev/v1alpha1
kind: Placement
metadata: {name: cell-a, labels: {tier: production}}
spec: {generation: 1, namespace: team-platform, tenants: [{name: platform}]}
---
apiVersion: varroa.dev/v1alpha1
kind: Placement
metadata: {name: cell-b}
spec: {generation: 1, cluster: hive-eu, namespace: team-payments, tenants: [{name: payments}, {name: search}, {name: team-pay/ci}]}
---
apiVersion: varroa.dev/v1alpha1
kind: VarroaRole
metadata: {name: on-call}
spec:
  apiRules:
    - {resources: [fleetlocks], verbs: [read, release, freeze]}
    - {resources: [pipelines], verbs: [read]}
  jenkinsRoleRef: varroa-viewer
---
apiVersion: varroa.dev/v1alpha1
kind: VarroaRoleBinding
metadata: {name: fleet-admins}
spec: {roleRef: admin, subjects: [{kind: Group, name: sre}]}
---
apiVersion: varroa.dev/v1alpha1
kind: VarroaRoleBinding
metadata: {name: search-readers}
spec:
  roleRef: viewer
  subjects: [{kind: Group, name: search-team}]
  scope: {tenants: [{name: search, jobs: ["**"]}]}
---
apiVersion: varroa.dev/v1alpha1
kind: VarroaRoleBinding
metadata: {name: platform-readers}
spec:
  roleRef: viewer
  subjects: [{kind: Group, name: platform-team}]
  scope: {tenants: [{name: platform}]}
---
apiVersion: varroa.dev/v1alpha1
kind: JenkinsRole
metadata: {name: ledger-builder}
spec: {roleType: Item, permissions: [hudson.model.Item.Read, hudson.model.Item.Build]}
---
apiVersion: varroa.dev/v1alpha1
kind: JenkinsRoleBinding
metadata: {name: ledger-builders}
spec:
  roleRef: ledger-builder
  subjects: [{kind: Group, name: ledger-team}]
  controllerScope: {namespaces: [team-payments]}
  jenkinsScope: {type: Folder, folder: payments/ledger, propagate: Children}
