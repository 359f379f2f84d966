package wire

import (
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/varroa-fleet/recorder/internal/protocol/format"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestAnAcquireHasTheStrictKindExactlyIfItNeedsANewerFormat(t *testing.T) {
	t.Parallel()
	req := &pb.AcquireRequest{Lock: &pb.LockName{}, Terms: &pb.Terms{}}
	strict := 0
	for _, part := range []proto.Message{req, req.Lock, req.Terms} {
		message := part.ProtoReflect()
		for i := range message.Descriptor().Fields().Len() {
			field := message.Descriptor().Fields().Get(i)
			value, scalar := map[protoreflect.Kind]protoreflect.Value{
				protoreflect.BoolKind: protoreflect.ValueOfBool(true), protoreflect.EnumKind: protoreflect.ValueOfEnum(1),
				protoreflect.Int32Kind: protoreflect.ValueOfInt32(1), protoreflect.Uint32Kind: protoreflect.ValueOfUint32(1),
				protoreflect.Uint64Kind: protoreflect.ValueOfUint64(1), protoreflect.StringKind: protoreflect.ValueOfString("x"),
			}[field.Kind()]
			if !scalar {
				continue
			}
			message.Set(field, value)
			call, needs := AcquireCall(req), format.Of(req).Needs > format.First
			if (call.GetStrictAcquire() != nil) != needs || AcquireOf(call) != req {
				t.Errorf("with %s the call is %v", field.FullName(), call)
			} else if needs {
				strict++
			}
			message.Clear(field)
		}
	}
	if strict == 0 {
		t.Error("no field needed the strict kind")
	}
}
