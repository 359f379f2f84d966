version: v2
modules:
  - path: rpc/proto
  - path: fsm/proto
lint:
  use: [STANDARD]
