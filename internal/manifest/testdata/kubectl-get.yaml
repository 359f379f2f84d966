apiVersion: v1
items:
- apiVersion: varroa.dev/v1alpha1
  kind: Team
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"varroa.dev/v1alpha1","kind":"Team","metadata":{"name":"platform"}}
    creationTimestamp: "2026-03-02T10:00:00Z"
    finalizers:
    - varroa.dev/cleanup
    generation: 4
    labels:
      tier: production
    managedFields:
    - apiVersion: varroa.dev/v1alpha1
      fieldsType: FieldsV1
      fieldsV1:
        f:spec:
          .: {}
          f:namespaces: {}
      manager: kubectl-client-side-apply
      operation: Update
      time: "2026-03-02T10:00:00Z"
    name: platform
    namespace: varroa-system
    ownerReferences: []
    resourceVersion: "48213"
    uid: 6f1c1d0e-8f0b-4c55-9d1b-3f5a1f2e7c10
  spec:
    namespaces:
    - team-platform
    pipelines:
      agentNamespace: agents
      exports:
      - callers:
        - payments
        locks:
        - deploy-prod
        - staging-*
      - callers:
        - payments
        - team-pay/ci
        job: images/**
      profile: lts
  status:
    conditions:
    - status: "True"
      type: Ready
- apiVersion: varroa.dev/v1alpha1
  kind: Placement
  metadata:
    creationTimestamp: null
    name: cell-a
  spec:
    cluster: hive-eu
    generation: 9007199254740993
    instance: pod-1
    namespace: cells
    tenants:
    - name: platform
      slot: 1
      slots: 2
    - name: payments
      standby: true
  status: {}
kind: List
metadata:
  resourceVersion: ""
