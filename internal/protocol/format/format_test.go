package format

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func acquire(terms *pb.Terms) *stored.Command {
	op := &stored.Acquire{Run: "r", Locks: []*stored.LockName{{Name: "a"}, {Name: "b"}}, Terms: terms}
	return &stored.Command{RequestId: "k", Op: &stored.Command_Acquire{Acquire: op}}
}

func raise() *stored.Command {
	return &stored.Command{Op: &stored.Command_RaiseFormat{RaiseFormat: &stored.RaiseFormat{}}}
}

func TestUsage(t *testing.T) {
	later := &pb.Terms{}
	later.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 7))
	for name, c := range map[string]struct {
		cmd  *stored.Command
		want Usage
	}{
		"old fields":        {acquire(nil), Usage{First, First, ""}},
		"a droppable field": {acquire(&pb.Terms{}), Usage{Second, First, ""}},
		"a new command":     {raise(), Usage{Second, Second, ""}},
		"an unknown field":  {acquire(later), Usage{Second, First, "varroa.recorder.v1.Terms"}},
	} {
		if got := Of(c.cmd); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestLowerLeavesTheBytesOfTheOlderFormat(t *testing.T) {
	newer, _ := acquire(&pb.Terms{}).MarshalVT()
	older, _ := acquire(nil).MarshalVT()
	schema := SchemaOf(new(stored.Command))
	if got := schema.Lower(newer, First); string(got) != string(older) {
		t.Errorf("got %x, want %x", got, older)
	}
	if got := schema.Lower(newer, Second); string(got) != string(newer) {
		t.Errorf("got %x, want %x", got, newer)
	}
}

// scanPlainly is Schema.scan without its short cut.
func scanPlainly(s *Schema, data []byte, usage *Usage) {
	for len(data) > 0 {
		f, _, content, rest := s.next(data)
		if data = rest; f.since == 0 {
			usage.Unknown = s.name
		}
		if usage.Uses = max(usage.Uses, f.since); !f.droppable {
			usage.Needs = max(usage.Needs, f.since)
		}
		if f.message != nil {
			scanPlainly(f.message, content, usage)
		}
	}
}

func checkShortCut(t *testing.T, schema *Schema, data []byte) {
	t.Helper()
	want := Usage{Uses: First, Needs: First}
	scanPlainly(schema, data, &want)
	if got := schema.Scan(data); got != want {
		t.Fatalf("%x uses %+v, not %+v", data, got, want)
	}
}

// The short cut goes by two bytes, so every pair is tried. The new command behind them shows whether the scan went on,
// and where. Only a message with few fields has unknown numbers that fit in one byte.
func TestShortCutAgreesOnEveryTagAndLength(t *testing.T) {
	behind, _ := raise().MarshalVT()
	for _, schema := range []*Schema{SchemaOf(new(stored.Command)), SchemaOf(new(stored.LockName))} {
		for _, rest := range [][]byte{nil, behind, bytes.Repeat(behind, 50)} {
			for start := range 1 << 16 {
				checkShortCut(t, schema, append([]byte{byte(start >> 8), byte(start)}, rest...))
			}
		}
	}
}

func FuzzLower(f *testing.F) {
	for _, cmd := range []*stored.Command{acquire(&pb.Terms{}), raise()} {
		data, _ := cmd.MarshalVT()
		f.Add(data)
	}
	schema := SchemaOf(new(stored.Command))
	f.Fuzz(func(t *testing.T, data []byte) {
		checkShortCut(t, schema, data)
		lowered := schema.Lower(data, First)
		if schema.Scan(data).Unknown != "" || proto.Unmarshal(data, new(stored.Command)) != nil {
			return
		}
		if err := proto.Unmarshal(lowered, new(stored.Command)); err != nil || schema.Scan(lowered).Uses != First {
			t.Errorf("%x became %x, which uses %+v (%v)", data, lowered, schema.Scan(lowered), err)
		}
	})
}
