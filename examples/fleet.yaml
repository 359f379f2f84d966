# A small fleet. Load it with: varroactl apply -f examples/fleet.yaml
#
# A Team says what other tenants may use. A tenant's own locks work without one.
apiVersion: varroa.dev/v1alpha1
kind: Team
metadata:
  name: platform
spec:
  namespaces: [team-platform]
  pipelines:
    exports:
      # payments may take these locks of platform's. search is refused with CROSS_TENANT.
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
# A Placement says which tenants a Jenkins controller (a cell) may act as.
# People and services, varroactl without --cell among them, need none.
apiVersion: varroa.dev/v1alpha1
kind: Placement
metadata:
  name: cell-a
  labels:
    tier: production
spec:
  generation: 1
  namespace: team-platform
  tenants:
    - name: platform
    - name: payments
      standby: true # refused with NOT_HOME until this is lifted
---
apiVersion: varroa.dev/v1alpha1
kind: Placement
metadata:
  name: cell-b
spec:
  generation: 1
  namespace: team-payments
  instance: pod-b1 # every other pod of cell-b is FENCED
  tenants:
    - name: payments
    - name: search
