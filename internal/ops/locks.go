package ops

import (
	"context"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// LockScope narrows a call to some locks.
type LockScope struct {
	Owner string `json:"owner,omitempty" jsonschema:"only locks that this tenant owns"`
	Name  string `json:"name,omitempty" jsonschema:"only locks with this bare name"`
}

// LockQuery selects holds, waits and freezes.
type LockQuery struct {
	LockScope
	State    string `json:"state,omitempty" jsonschema:"only locks that have a row in this state, with all their rows: held, waiting, releasing or frozen"`
	Contains string `json:"contains,omitempty" jsonschema:"only locks whose OWNER/NAME contains this text"`
	Page
}

// LockList is a page of locks, each with its freeze, its holders and then its queue.
type LockList struct {
	Locks []view.Lock `json:"locks"`
	More
	Revision uint64 `json:"revision" jsonschema:"the page reflects every event up to this one"`
}

// ListLocks lists holds, waits and freezes.
func (o Ops) ListLocks(ctx context.Context, q LockQuery) (list LockList, r *pb.Refusal) {
	state, r := parseState(q.State, "LOCK_STATE_", pb.LockState_name)
	if r != nil {
		return list, r
	}
	list.Locks, list.More, r = fill(q.Page, view.NewLock, func(page *pb.Page) ([]*pb.LockEntry, string, error) {
		response, err := o.recorder.ListLocks(ctx, &pb.ListLocksRequest{
			Caller: o.caller, Page: page, Owner: q.Owner, Name: q.Name, State: pb.LockState(state), Contains: q.Contains,
		})
		if page.Cursor == q.Cursor {
			list.Revision = response.GetRevision()
		}
		return response.GetEntries(), response.GetNextCursor(), err
	})
	return list, r
}

// HistoryQuery selects holds that have ended.
type HistoryQuery struct {
	LockScope
	Page
}

// History is a page of ended holds, newest first.
type History struct {
	Holds []view.PastHold `json:"holds"`
	More
}

// ListHistory lists holds that have ended.
func (o Ops) ListHistory(ctx context.Context, q HistoryQuery) (list History, r *pb.Refusal) {
	list.Holds, list.More, r = fill(q.Page, view.NewPastHold, func(page *pb.Page) ([]*pb.LockEvent, string, error) {
		response, err := o.recorder.ListHistory(ctx, &pb.ListHistoryRequest{Caller: o.caller, Page: page, Owner: q.Owner, Name: q.Name})
		return response.GetEvents(), response.GetNextCursor(), err
	})
	return list, r
}

// EventQuery asks what has changed.
type EventQuery struct {
	LockScope
	After uint64 `json:"after" jsonschema:"the revision of a list, or of the answer before"`
	Wait  uint32 `json:"wait,omitempty" jsonschema:"for how many seconds to wait for an event, up to 30"`
}

// Events are changes of locks, in order.
type Events struct {
	Events   []view.LockEvent `json:"events"`
	Revision uint64           `json:"revision" jsonschema:"where to go on"`
}

// NextEvents returns the next changes, as soon as there are any or the wait is over.
func (o Ops) NextEvents(ctx context.Context, q EventQuery) (Events, *pb.Refusal) {
	wait := time.Duration(q.Wait) * time.Second
	if wait > limits.Park {
		return Events{}, refusal.Invalid("a wait of %d seconds is past the limit of %s", q.Wait, limits.Park)
	}
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, wait+patience)
	defer cancel()
	stream, err := o.recorder.Watch(ctx, &pb.WatchRequest{Caller: o.caller, Owner: q.Owner, Name: q.Name, After: q.After})
	// The stream has a pulse, which brings this loop round to look at the clock.
	for end := time.Now().Add(wait); err == nil; {
		var batch *pb.WatchResponse
		if batch, err = stream.Recv(); err == nil && (len(batch.Events) > 0 || !time.Now().Before(end)) {
			events := Events{Events: make([]view.LockEvent, len(batch.Events)), Revision: batch.Revision}
			for i, event := range batch.Events {
				events.Events[i] = view.NewLockEvent(event)
			}
			return events, nil
		}
	}
	return Events{}, refusal.From(err)
}

// LockRef names one lock.
type LockRef struct {
	Lock string `json:"lock" jsonschema:"OWNER/NAME, as the list of locks shows it"`
}

// parse splits at the last slash: an owner may be namespace/controller, and a name has none.
func (l LockRef) parse() (*pb.LockName, *pb.Refusal) {
	slash := strings.LastIndexByte(l.Lock, '/')
	if slash <= 0 || slash == len(l.Lock)-1 {
		return nil, refusal.Invalid("the lock %.300q lacks an owner or a name; give OWNER/NAME, as the list of locks shows it", l.Lock)
	}
	return &pb.LockName{Owner: l.Lock[:slash], Name: l.Lock[slash+1:]}, nil
}

// Release asks for a force release.
type Release struct {
	LockRef
	Run    string `json:"run" jsonschema:"the run that holds the lock"`
	Reason string `json:"reason" jsonschema:"why, for the audit log"`
}

// Released is the hold that a force release ended.
type Released struct {
	LockRef
	Run   string `json:"run"`
	Token uint64 `json:"token"`
}

// ForceRelease frees a releasing lock whose holder cannot.
func (o Ops) ForceRelease(ctx context.Context, in Release) (Released, *pb.Refusal) {
	lock, r := in.parse()
	if r != nil {
		return Released{}, r
	}
	response, err := o.recorder.ForceRelease(ctx, &pb.ForceReleaseRequest{Caller: o.caller, Key: o.newKey(), Lock: lock, Run: in.Run, Reason: in.Reason})
	return Released{in.LockRef, in.Run, response.GetToken()}, refusal.From(err)
}

// Freeze asks that no one new gets a lock.
type Freeze struct {
	LockRef
	Reason string     `json:"reason" jsonschema:"why, for waiters and the audit log"`
	Until  *time.Time `json:"until,omitempty" jsonschema:"when the freeze ends by itself; the default is never"`
}

// Frozen is a freeze that was made.
type Frozen struct {
	LockRef
	Reason string     `json:"reason"`
	Until  *time.Time `json:"until"`
}

// Freeze lets a lock's holders finish, and no one new in.
func (o Ops) Freeze(ctx context.Context, in Freeze) (Frozen, *pb.Refusal) {
	lock, r := in.parse()
	if r != nil {
		return Frozen{}, r
	}
	request := &pb.FreezeRequest{Caller: o.caller, Key: o.newKey(), Lock: lock, Reason: in.Reason}
	if in.Until != nil {
		request.Until = timestamppb.New(*in.Until)
		in.Until = new(request.Until.AsTime())
	}
	_, err := o.recorder.Freeze(ctx, request)
	return Frozen(in), refusal.From(err)
}

// Thawed says whether there was a freeze to end.
type Thawed struct {
	LockRef
	Thawed bool `json:"thawed" jsonschema:"false if the lock was not frozen"`
}

// Thaw ends a freeze.
func (o Ops) Thaw(ctx context.Context, in LockRef) (Thawed, *pb.Refusal) {
	lock, r := in.parse()
	if r != nil {
		return Thawed{}, r
	}
	response, err := o.recorder.Thaw(ctx, &pb.ThawRequest{Caller: o.caller, Key: o.newKey(), Lock: lock})
	return Thawed{in, response.GetThawed()}, refusal.From(err)
}

// Drop asks that a run leaves a queue.
type Drop struct {
	LockRef
	Run    string `json:"run" jsonschema:"the run that waits"`
	Reason string `json:"reason,omitempty" jsonschema:"why, for the audit log"`
}

// Dropped counts the waits that were ended.
type Dropped struct {
	LockRef
	Run     string `json:"run"`
	Dropped uint32 `json:"dropped"`
}

// DropWaiter takes a run out of a lock's queue.
func (o Ops) DropWaiter(ctx context.Context, in Drop) (Dropped, *pb.Refusal) {
	lock, r := in.parse()
	if r != nil {
		return Dropped{}, r
	}
	response, err := o.recorder.DropWaiter(ctx, &pb.DropWaiterRequest{Caller: o.caller, Key: o.newKey(), Lock: lock, Run: in.Run, Reason: in.Reason})
	return Dropped{in.LockRef, in.Run, response.GetDropped()}, refusal.From(err)
}
