package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Release asks for a force release.
type Release struct {
	TypedLock
	Run          string `json:"run,omitempty" jsonschema:"the run that holds the lock; needed unless there is a token"`
	Token        uint64 `json:"token,omitempty" jsonschema:"the hold's token; a newer hold is then never forced"`
	HolderTenant string `json:"holderTenant,omitempty" jsonschema:"the run's tenant, if several have a run of that id"`
	Reason       string `json:"reason" jsonschema:"why, for the audit log"`
}

// Released is the hold that a force release ended.
type Released struct {
	Hold
	Locks []string `json:"locks" jsonschema:"all the locks that were freed, since those of one acquire end together"`
}

// ForceRelease frees a releasing lock whose holder cannot.
func (o Ops) ForceRelease(ctx context.Context, in Release) (Released, error) {
	if in.Run == "" && in.Token == 0 {
		return Released{}, usage("say which hold to force, by its run or its token (in varroactl, --run or --token)")
	}
	released := Released{Hold: Hold{Run: in.Run}}
	ref, err := in.onStored(func(lock *pb.LockName) (bool, error) {
		response, err := o.recorder.ForceRelease(ctx, &pb.ForceReleaseRequest{
			Caller: o.caller, Key: o.newKey(), Lock: lock,
			Run: in.Run, Token: in.Token, HolderTenant: in.HolderTenant, Reason: in.Reason,
		})
		released.Locks = view.Each(orJust(response.GetLocks(), lock), view.LockName)
		if released.Token = response.GetToken(); err == nil && in.Run == "" {
			released.Run = o.runOfEnded(ctx, lock, released.Token)
		}
		return err == nil, err
	})
	released.Lock = ref.Lock
	return released, err
}

// runOfEnded returns the run of a hold that has just ended, or "" if the caller cannot read that.
func (o Ops) runOfEnded(ctx context.Context, lock *pb.LockName, token uint64) string {
	history, _ := o.ListHistory(ctx, HistoryQuery{LockScope: LockScope{lock.Owner, lock.Name}, HoldsOnly: true})
	for _, hold := range history.Holds {
		if hold.Token == token {
			return hold.Run
		}
	}
	return ""
}

// Freeze asks that no one new gets a lock.
type Freeze struct {
	TypedLock
	Reason string     `json:"reason" jsonschema:"why, for waiters and the audit log"`
	Until  *time.Time `json:"until,omitempty" jsonschema:"when the freeze ends by itself; the default is never"`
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
	if !in.Exact {
		in.Lock = trimLock(in.Lock)
		if err := refuseInvisible(in.Lock); err != nil {
			return Frozen{}, err
		}
	}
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
func (o Ops) Thaw(ctx context.Context, in TypedLock) (result Thawed, err error) {
	result.LockRef, err = in.onStored(func(lock *pb.LockName) (bool, error) {
		response, err := o.recorder.Thaw(ctx, &pb.ThawRequest{Caller: o.caller, Key: o.newKey(), Lock: lock})
		result.Thawed = response.GetThawed()
		return result.Thawed, err
	})
	if err == nil && !result.Thawed && !in.Exact {
		err = cmp.Or(refuseGlob(result.Lock), refuseInvisible(result.Lock))
	}
	return result, err
}

// Drop asks that a run leaves a queue.
type Drop struct {
	TypedLock
	Run          string `json:"run" jsonschema:"the run that waits"`
	HolderTenant string `json:"holderTenant,omitempty" jsonschema:"the run's tenant, if several have a run of that id"`
	Reason       string `json:"reason,omitempty" jsonschema:"why, for the audit log"`
}

// Dropped counts the waits that were ended.
type Dropped struct {
	LockRef
	Run     string `json:"run"`
	Dropped uint32 `json:"dropped"`
}

// DropWaiter takes a run out of a lock's queue.
func (o Ops) DropWaiter(ctx context.Context, in Drop) (result Dropped, err error) {
	result.Run = in.Run
	result.LockRef, err = in.onStored(func(lock *pb.LockName) (bool, error) {
		response, err := o.recorder.DropWaiter(ctx, &pb.DropWaiterRequest{
			Caller: o.caller, Key: o.newKey(), Lock: lock, Run: in.Run, HolderTenant: in.HolderTenant, Reason: in.Reason,
		})
		result.Dropped = response.GetDropped()
		return err == nil, err
	})
	return result, err
}
