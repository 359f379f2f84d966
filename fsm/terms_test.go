package fsm

import (
	"bytes"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// laterTerms stands for terms with an option that a later version adds.
func laterTerms() *pb.Terms {
	terms := &pb.Terms{}
	terms.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 7))
	return terms
}

func withTerms(terms *pb.Terms) func(*stored.Acquire) {
	return func(op *stored.Acquire) { op.Terms = terms }
}

// The replay of the released log shows that no terms at all give the bytes of format 1.
func TestEmptyTermsLeaveTheSameBytesAsNone(t *testing.T) {
	dumpAfter := func(terms *pb.Terms) []byte {
		r := newReplica(t)
		r.expect(acquireOf("holder", "x", withTerms(terms)), accepted, "")
		r.expect(acquireOf("waiter", "x", withTerms(terms)), accepted, "")
		return r.dump()
	}
	if !bytes.Equal(dumpAfter(&pb.Terms{}), dumpAfter(nil)) {
		t.Error("empty terms changed the stored bytes")
	}
}

func TestTermsReachTheHoldTheListAndTheJournal(t *testing.T) {
	r := newReplica(t)
	r.do(acquireOf("holder", "x"))
	r.last++
	// Apply would stop at these terms, so the command goes straight to the rules.
	must(t, r.update(r.last, 0, func() { r.execute(acquireOf("waiter", "x", withTerms(laterTerms()))) }))
	r.do(withdrawOf("holder"))
	r.reopen()

	entries, _ := r.view.Locks.List(r.sightOf(&stored.Caller{}), locks.Query{Limit: 10})
	if len(entries) != 1 || entries[0].Claim.State != held || !proto.Equal(entries[0].Claim.Terms, laterTerms()) {
		t.Errorf("the list has %v", entries)
	}
	encoded, err := laterTerms().MarshalVT()
	must(t, err)
	events := r.eventsAfter(0)
	if len(events) != 4 {
		t.Fatalf("the journal has %+v", events)
	}
	for _, e := range events {
		if want := map[string]string{"waiter": string(encoded)}[e.Run]; e.Terms != want {
			t.Errorf("the journal has %+v, want the terms %q", e, want)
		}
	}
}

func TestUnknownTermsInTheLogStopTheNode(t *testing.T) {
	r := newReplica(t)
	data, err := acquireOf("a", "x", withTerms(laterTerms())).MarshalVT()
	must(t, err)
	_, err = r.Apply(r.last+1, r.clock, [][]byte{data})
	if err == nil || !strings.Contains(err.Error(), "run a newer varroad") || r.Applied() != r.last {
		t.Errorf("got %v, and the state is at %d", err, r.Applied())
	}
}

// A map is encoded in any order, so replicas would store different bytes.
func TestNoClaimHasAMap(t *testing.T) {
	var walk func(protoreflect.MessageDescriptor)
	walk = func(message protoreflect.MessageDescriptor) {
		for i := range message.Fields().Len() {
			if field := message.Fields().Get(i); field.IsMap() {
				t.Errorf("%s is a map; use a sorted list", field.FullName())
			} else if field.Message() != nil {
				walk(field.Message())
			}
		}
	}
	walk(new(stored.Claim).ProtoReflect().Descriptor())
}
