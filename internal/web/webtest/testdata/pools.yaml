apiVersion: varroa.dev/v1alpha1
kind: Team
metadata: {name: lab}
spec:
  pipelines:
    exports:
      - {locks: [rig-1, rig-2], callers: [payments]}
  locks:
    pools:
      - name: rigs
        members:
          - {name: rig-1, description: "Rack 4, top", labels: {os: linux}, properties: {url: "https://rig-1.example"}}
          - {name: rig-2, description: "Rack 4, bottom", labels: {os: linux}}
          - {name: rig-mac, labels: {os: mac}}
          - {name: rig-gpu, description: Two cards, labels: {os: linux, gpu: "true"}}
    policies:
      - {locks: [rig-gpu], warnAfter: 1s}
