package ops

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// LockRef names one lock.
type LockRef struct {
	Lock string `json:"lock" jsonschema:"OWNER/NAME, as the list of locks shows it"`
}

// SplitLock reads OWNER/NAME. It splits at the last slash: an owner may be namespace/controller, and a name has none.
func SplitLock(text string) (*pb.LockName, error) {
	slash := strings.LastIndexByte(text, '/')
	if slash <= 0 || slash == len(text)-1 {
		return nil, usage("the lock %.300q lacks an owner or a name; give OWNER/NAME, as the list of locks shows it", text)
	}
	return &pb.LockName{Owner: text[:slash], Name: text[slash+1:]}, nil
}

// Release asks for a force release.
type Release struct {
	LockRef
	Run    string `json:"run" jsonschema:"the run that holds the lock"`
	Reason string `json:"reason" jsonschema:"why, for the audit log"`
}

// Released is the hold that a force release ended.
type Released Hold

// ForceRelease frees a releasing lock whose holder cannot.
func (o Ops) ForceRelease(ctx context.Context, in Release) (Released, error) {
	lock, err := SplitLock(in.Lock)
	if err != nil {
		return Released{}, err
	}
	request := &pb.ForceReleaseRequest{Caller: o.caller, Key: o.newKey(), Lock: lock, Run: in.Run, Reason: in.Reason}
	response, err := o.recorder.ForceRelease(ctx, request)
	return Released{in.Lock, in.Run, response.GetToken()}, err
}

// Freeze asks that no one new gets a lock.
type Freeze struct {
	LockRef
	Reason string     `json:"reason" jsonschema:"why, for waiters and the audit log"`
	Until  *time.Time `json:"until,omitempty" jsonschema:"when the freeze ends by itself; the default is never"`
	Exact  bool       `json:"exact,omitempty" jsonschema:"the name really has a comma, * or ? in it"`
}

// Frozen is a freeze that was made.
type Frozen struct {
	LockRef
	Reason string     `json:"reason"`
	Until  *time.Time `json:"until"`
	Warned
}

// Freeze lets a lock's holders finish, and no one new in.
func (o Ops) Freeze(ctx context.Context, in Freeze) (Frozen, error) {
	lock, err := SplitLock(in.Lock)
	if err != nil {
		return Frozen{}, err
	}
	if !in.Exact && strings.ContainsAny(lock.Name, ",*?") {
		return Frozen{}, usage("a freeze covers one lock, and %.300q looks like a list or a pattern; "+
			"freeze each lock, or say that the name is exact (in varroactl, --exact)", lock.Name)
	}
	// This comes first, because the freeze itself would count as a lock in use.
	warnings, err := o.unknownOwner(ctx, lock.Owner)
	if err != nil {
		return Frozen{}, err
	}
	request := &pb.FreezeRequest{Caller: o.caller, Key: o.newKey(), Lock: lock, Reason: in.Reason}
	if in.Until != nil {
		request.Until = timestamppb.New(*in.Until)
		in.Until = new(in.Until.UTC())
	}
	_, err = o.recorder.Freeze(ctx, request)
	return Frozen{in.LockRef, in.Reason, in.Until, Warned{warnings}}, err
}

// unknownOwner warns of what may be a typo. That is no refusal, since a tenant needs no Team. It fails only if the
// recorder does not answer, which spares the caller a second time-out.
func (o Ops) unknownOwner(ctx context.Context, owner string) (warnings []string, err error) {
	_, err = o.ReadObject(ctx, pb.Kind_KIND_TEAM, owner)
	if errors.Is(err, client.ErrUnavailable) {
		return nil, err
	}
	if !errors.Is(err, client.ErrNotFound) {
		return nil, nil
	}
	list, err := o.ListLocks(ctx, LockQuery{LockScope: LockScope{Owner: owner}, Page: Page{Limit: 1}})
	if err != nil {
		warnings = append(warnings, fmt.Sprintf("could not check the owner's spelling: %v", err))
	} else if len(list.Locks) == 0 {
		warnings = append(warnings, owner+" has no Team and no lock in use; check the spelling of the owner")
	}
	return warnings, nil
}

// Thawed says whether there was a freeze to end.
type Thawed struct {
	LockRef
	Thawed bool `json:"thawed" jsonschema:"false if the lock was not frozen"`
}

// Thaw ends a freeze.
func (o Ops) Thaw(ctx context.Context, in LockRef) (Thawed, error) {
	lock, err := SplitLock(in.Lock)
	if err != nil {
		return Thawed{}, err
	}
	response, err := o.recorder.Thaw(ctx, &pb.ThawRequest{Caller: o.caller, Key: o.newKey(), Lock: lock})
	return Thawed{in, response.GetThawed()}, err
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
func (o Ops) DropWaiter(ctx context.Context, in Drop) (Dropped, error) {
	lock, err := SplitLock(in.Lock)
	if err != nil {
		return Dropped{}, err
	}
	request := &pb.DropWaiterRequest{Caller: o.caller, Key: o.newKey(), Lock: lock, Run: in.Run, Reason: in.Reason}
	response, err := o.recorder.DropWaiter(ctx, request)
	return Dropped{in.LockRef, in.Run, response.GetDropped()}, err
}
