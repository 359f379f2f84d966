%YAML 1.2
---
# Only a comment.
---
apiVersion: &version varroa.dev/v1alpha1
kind: Team
metadata: {name: platform, labels: {tier: production}}
spec:
  namespaces: [team-platform]
  pipelines:
    <<: [{profile: lts}, {profile: loses-to-the-first, agentNamespace: agents}]
    exports:
      - &shared
        callers: [&payments payments]
        locks: [deploy-prod, 'staging-*']
      - job: >-
          images/**
        locks: ~
        callers: [*payments, team-pay/ci]
        <<: *shared
...
---
---
apiVersion: *version
kind: PlacementList
items:
  - metadata:
      name: cell-a
      labels:
    spec:
      generation: 9_007_199_254_740_993
      cluster: hive-eu
      namespace: cells
      instance: !!str pod-1
      tenants:
        - {name: platform, slot: 01, slots: 0x2, standby: no}
        - {name: payments, standby: yes}
---
