# A hardware lab that lends its boards to the firmware team. See docs/reference/manifests.md.
#
#   varroactl apply -f examples/pools.yaml
apiVersion: varroa.dev/v1alpha1
kind: Team
metadata:
  name: lab
spec:
  pipelines:
    exports:
      # An importer gets from a pool only the members that are exported to it.
      - locks: ["board-*", flash-station]
        callers: [firmware]
  locks:
    pools:
      # Free members are given out in this order, so the scarce one is last.
      - name: boards
        members:
          - name: board-a
            labels: {arch: arm64}
            properties: {serial: /dev/ttyUSB0}
          - name: board-b
            labels: {arch: arm64}
            properties: {serial: /dev/ttyUSB1}
          - name: board-c
            description: The only board with a radio
            labels: {arch: riscv, radio: "true"}
            properties: {serial: /dev/ttyUSB2, baud: "9600"}
      # Stands for simulator-1 to simulator-8.
      - name: simulator
        size: 8
    policies:
      - locks: ["*"]
        maxHold: 7d
      # Both policies apply to these locks, and the shorter maxHold wins.
      - locks: ["board-*", flash-station]
        modes: [exclusive]
        maxPriority: 0
        freeOnExpiry: false
        warnAfter: 45m
        maxHold: 2h
