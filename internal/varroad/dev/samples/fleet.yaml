# What the cells need. It agrees with examples/fleet.yaml, but leaves the generations at 0, so that
# any other Placement may follow.
apiVersion: varroa.dev/v1alpha1
kind: Team
metadata:
  name: platform
spec:
  namespaces: [team-platform]
  pipelines:
    exports:
      - locks: [deploy-prod, "staging-*"]
        callers: [payments]
      - job: release
        callers: [payments]
---
apiVersion: varroa.dev/v1alpha1
kind: Team
metadata:
  name: payments
spec:
  namespaces: [team-payments]
---
apiVersion: varroa.dev/v1alpha1
kind: Team
metadata:
  name: search
spec:
  namespaces: [team-search]
---
# A pool to try, in a Team of its own, which applying the examples leaves alone.
apiVersion: varroa.dev/v1alpha1
kind: Team
metadata:
  name: lab
spec:
  pipelines:
    exports:
      - locks: ["rig-*"]
        callers: [platform, payments]
  locks:
    pools:
      - name: rigs
        members:
          - {name: rig-1, labels: {os: linux}, properties: {host: rig-1.example}}
          - {name: rig-2, labels: {os: linux, gpu: "true"}, properties: {host: rig-2.example}}
          - {name: rig-3, labels: {os: mac}, properties: {host: rig-3.example}}
---
apiVersion: varroa.dev/v1alpha1
kind: Placement
metadata:
  name: cell-a
  labels:
    tier: production
spec:
  namespace: team-platform
  tenants:
    - name: platform
    - name: payments
      standby: true
---
apiVersion: varroa.dev/v1alpha1
kind: Placement
metadata:
  name: cell-b
spec:
  namespace: team-payments
  instance: pod-b1
  tenants:
    - name: payments
    - name: search
