package workload

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/pace"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// fewestMembers keeps most requests possible.
const fewestMembers = 4

// poolEditor is the one operator who applies a pool's Team. It finishes each edit before it begins the next.
type poolEditor struct {
	*poolUser
	definition history.Definition
}

// create waits for the format that has pools, and reports whether the pool is there.
func (e *poolEditor) create() bool {
	for !e.guarded() {
		if e.draining.Load() || !pace.Sleep(e.ctx, poll) {
			return false
		}
	}
	e.definition = history.Definition{Members: 0b11101110, Red: 0b00111100, GPU: 0b10100110}
	return e.apply()
}

// change adds a member, removes one, or relabels some.
func (e *poolEditor) change() {
	e.rest(50*time.Millisecond, 300*time.Millisecond)
	d := &e.definition
	switch member, busy := e.anyMember(), history.Members(e.busy.Swap(0)); {
	case busy != 0 && d.Members.Len() > fewestMembers:
		d.Members &^= busy
	case e.chance(40):
		d.Red, d.GPU = d.Red^member, d.GPU^e.anyMember()
	case d.Members.Len() > fewestMembers && e.chance(45):
		d.Members &^= member
	default:
		d.Members |= member
	}
	e.apply()
}

func (e *poolEditor) apply() bool {
	call := history.PoolCall{Pool: e.pool, Definition: e.definition, After: e.watchers[0].reached.Load()}
	op := e.do(e.ctx, forever, history.Op{Kind: history.EditPool, PoolCall: call}, func(ctx context.Context, op *history.Op) (err error) {
		if err := e.store(ctx, e.names.rules(e.pool, op.Definition)); err != nil {
			return err
		}
		_, op.Revision, err = e.admin.LocksAt(ctx, client.LockFilter{Owner: e.names.pool(e.pool), Name: "none"})
		return err
	})
	return op.Outcome == history.OK
}

// store applies the Team with the version that it was read at, so that no late copy can undo a later edit.
func (e *poolEditor) store(ctx context.Context, rules *pb.LockRules) error {
	for {
		file, err := e.admin.Object(ctx, pb.Kind_KIND_TEAM, e.names.pool(e.pool))
		if err != nil || proto.Equal(file.GetTeam().GetLocks(), rules) {
			return err
		}
		file.GetTeam().Locks = rules
		if _, err := e.admin.Apply(ctx, file); !errors.Is(err, client.ErrConflict) {
			return err
		}
	}
}
