# What the recorder must hold for the cell in ../cell.yaml. The mite writes no roles without an administrator.
apiVersion: varroa.dev/v1alpha1
kind: JenkinsRoleBinding
metadata: {name: cell-a-admin}
spec:
  roleRef: varroa-admin
  subjects: [{kind: User, name: admin}]
  controllerScope: {namespaces: [varroa]}
---
# This lets the mite see edits that are made to the roles in Jenkins, and so undo them.
apiVersion: varroa.dev/v1alpha1
kind: JenkinsRole
metadata: {name: system-reader}
spec:
  permissions: [hudson.model.Hudson.SystemRead]
---
apiVersion: varroa.dev/v1alpha1
kind: JenkinsRoleBinding
metadata: {name: cell-a-mite-reads-roles}
spec:
  roleRef: system-reader
  subjects: [{kind: User, name: varroa-mite}]
  controllerScope: {namespaces: [varroa]}
