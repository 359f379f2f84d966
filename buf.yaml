version: v2
modules:
  - path: rpc/proto
  - path: internal/fsm/proto
lint:
  use: [STANDARD]
