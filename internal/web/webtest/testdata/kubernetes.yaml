# The tests apply this as the operator would.
apiVersion: varroa.dev/v1alpha1
kind: VarroaRoleBinding
metadata: {name: on-call}
spec:
  roleRef: on-call
  subjects: [{kind: User, name: pager}, {kind: Group, name: night-shift}]
  scope:
    controllerSelector:
      matchLabels: {tier: production}
      matchExpressions: [{key: region, operator: NotIn, values: [lab]}]
