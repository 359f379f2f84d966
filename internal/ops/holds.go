package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Hold names a hold in a result.
type Hold struct {
	Lock  string `json:"lock" jsonschema:"OWNER/NAME"`
	Run   string `json:"run"`
	Token uint64 `json:"token"`
}

// NewHold returns the view of a hold.
func NewHold(h client.Hold) Hold { return Hold{h.Owner + "/" + h.Name, h.Run, h.Token} }

// PossibleNames returns the locks that the name in a renew or a release may mean. "a,b" may be one lock, or the two
// of "locks acquire a,b", and "a " may have its space or not. The token tells which. As it is typed the name may be
// too long or have a tab, which gives INVALID_NAME.
func PossibleNames(name string) []string {
	names := []string{name, strings.TrimSpace(name)}
	if parts := SplitNames(name); !slices.Contains(parts, "") && len(parts) > 1 {
		names = append(names, parts...)
	}
	return slices.Compact(names)
}

// Renewal is a hold with its new lease.
type Renewal struct {
	Hold
	TTLSeconds float64       `json:"ttlSeconds"`
	TTL        time.Duration `json:"-"`
}

// RenewHold extends a hold, named by its token or its key, by the lease that it was acquired with. A lock with no
// owner may be any tenant's. A hold from a pool may be named by that pool. Near the limit of a hold, the refusal is
// THROTTLED with the ending MAX_HOLD: the present lease still runs, and is the last.
func (o Ops) RenewHold(ctx context.Context, hold client.Hold) (renewal Renewal, err error) {
	err = onPossibleHolds(hold, func(named *pb.Hold) (bool, error) {
		response, err := o.recorder.Renew(ctx, &pb.RenewRequest{Caller: o.caller, Holds: []*pb.Hold{named}})
		if err != nil {
			return false, err
		}
		if n := len(response.Renewals); n != 1 {
			return false, refused(refusal.New(pb.Code_CODE_INTERNAL, "the recorder gave %d answers to one renew", n))
		}
		answer := response.Renewals[0]
		ttl := time.Duration(answer.TtlMs) * time.Millisecond
		renewal = Renewal{o.viewOf(cmp.Or(answer.Hold, named)), ttl.Seconds(), ttl}
		return answer.Refusal == nil, refused(answer.Refusal)
	})
	return renewal, err
}

// HoldRelease says whether there was a hold to release. With no token, it was a wait that was given up.
type HoldRelease struct {
	Hold
	Released bool     `json:"released" jsonschema:"false if nothing was left to release"`
	Locks    []string `json:"locks" jsonschema:"all the locks that were freed, since those of one acquire end together"`
}

// ReleaseHold frees a hold, held or releasing, that is named as for [Ops.RenewHold]. By key, it also gives up a wait.
func (o Ops) ReleaseHold(ctx context.Context, hold client.Hold) (release HoldRelease, err error) {
	err = onPossibleHolds(hold, func(named *pb.Hold) (bool, error) {
		freed, err := o.release(ctx, named)
		if len(freed) > 0 || release.Lock == "" {
			release = HoldRelease{o.viewOf(named), len(freed) > 0, view.Each(freed, view.LockName)}
		}
		return release.Released, err
	})
	return release, err
}

// release returns the locks that it has freed, and fills in the hold's owner and token.
func (o Ops) release(ctx context.Context, hold *pb.Hold) (freed []*pb.LockName, err error) {
	if hold.Key != "" {
		response, err := o.recorder.Withdraw(ctx,
			&pb.WithdrawRequest{Caller: o.caller, Run: hold.Run, RequestId: hold.Key, Lock: hold.Lock})
		if err != nil {
			return nil, err
		}
		freed, hold.Token = response.Locks, response.Token
	} else {
		response, err := o.recorder.Release(ctx, &pb.ReleaseRequest{Caller: o.caller, Key: o.newKey(), Hold: hold})
		if !response.GetReleased() {
			return nil, err
		}
		freed = orJust(response.Locks, o.owned(hold.Lock))
	}
	ofPool := hold.Lock.Kind == pb.LockKind_LOCK_KIND_POOL
	named := func(lock *pb.LockName) bool { return ofPool || lock.Name == hold.Lock.Name }
	if i := slices.IndexFunc(freed, named); i >= 0 && (ofPool || hold.Lock.Owner == "") {
		hold.Lock = freed[i]
	}
	return freed, nil
}

// orJust stands in for the locks that an older node, or the answer to a repeated request, does not name.
func orJust(locks []*pb.LockName, asked *pb.LockName) []*pb.LockName {
	if len(locks) == 0 {
		return []*pb.LockName{asked}
	}
	return locks
}

// onPossibleHolds tries an act on each of the [PossibleNames] until it finds the hold. Last it takes the name for a
// pool's, since the token or the key tells which hold is meant.
func onPossibleHolds(hold client.Hold, act func(*pb.Hold) (found bool, err error)) (err error) {
	try := func(name string, kind pb.LockKind) (found bool, err error) {
		named := &pb.Hold{
			Lock: &pb.LockName{Owner: hold.Owner, Name: name, Kind: kind},
			Run:  cmp.Or(hold.Run, hold.Key), Token: hold.Token, Key: hold.Key,
		}
		if err = refused(limits.CheckRenewed(named)); err != nil {
			return false, err
		}
		found, err = act(named)
		return found || RefusalOf(err).GetEnding() == pb.Ending_ENDING_MAX_HOLD, err
	}
	if !hold.Pool {
		for _, name := range PossibleNames(hold.Name) {
			var found bool
			if found, err = try(name, pb.LockKind_LOCK_KIND_UNSPECIFIED); found || !mayBeOtherLock(err) {
				return err
			}
		}
	}
	// Unless a pool was meant, its refusal says less than the lock's. An older node knows no pools.
	if found, poolErr := try(strings.TrimSpace(hold.Name), pb.LockKind_LOCK_KIND_POOL); found || hold.Pool {
		return poolErr
	}
	return err
}

// mayBeOtherLock reports whether an act that found no hold might find it under another name. A key of another lock is
// an invalid argument.
func mayBeOtherLock(err error) bool {
	return err == nil || errors.Is(err, client.ErrLockLost) || errors.Is(err, client.ErrInvalidName) ||
		errors.Is(err, client.ErrInvalidArgument) || errors.Is(err, client.ErrCrossTenant)
}

// owned gives a lock with no owner the caller's tenant.
func (o Ops) owned(lock *pb.LockName) *pb.LockName {
	return &pb.LockName{Owner: cmp.Or(lock.GetOwner(), o.caller.GetTenant()), Name: lock.GetName()}
}

func (o Ops) viewOf(hold *pb.Hold) Hold {
	return Hold{view.LockName(o.owned(hold.Lock)), hold.Run, hold.Token}
}

// ValidToken is the token of a current holder.
type ValidToken struct {
	Lock  string `json:"lock"`
	Token uint64 `json:"token"`
	Valid bool   `json:"valid"`
}

// ValidateToken fails with LOCK_LOST unless the token is that of a current holder of the lock.
func (o Direct) ValidateToken(ctx context.Context, owner, name string, token uint64) (valid ValidToken, err error) {
	for _, name := range slices.Compact([]string{name, strings.TrimSpace(name)}) {
		valid, err = ValidToken{owner + "/" + name, token, true}, o.client.Validate(ctx, owner, name, token)
		if !errors.Is(err, client.ErrLockLost) && !misnamed(err) && !errors.Is(err, client.ErrCrossTenant) {
			break
		}
	}
	return valid, err
}
