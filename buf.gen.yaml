version: v2
plugins:
  - local: bin/tools/protoc-gen-go
    out: .
    opt: module=github.com/varroa-fleet/recorder
  - local: bin/tools/protoc-gen-go-grpc
    out: .
    opt: module=github.com/varroa-fleet/recorder
  - local: bin/tools/protoc-gen-go-vtproto
    out: .
    opt:
      - module=github.com/varroa-fleet/recorder
      - features=marshal+unmarshal+size
