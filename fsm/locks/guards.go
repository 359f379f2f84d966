package locks

import (
	"fmt"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// These guards keep an act from taking a lock from work that is known to be alive.

// SignOfLife says why the work under one of the holds among claims is taken to be running, or returns "".
func (v *View) SignOfLife(caller *stored.Caller, requestID string, claims []KeyedClaim, s *Screening) string {
	for _, c := range claims {
		if c.Token == 0 || sameClient(requestID, c.Key.requestID()) {
			continue
		}
		who := c.Caller
		switch {
		case v.objects.Live(objects.Instance{Cell: who.Cell, UID: who.Instance}):
			return fmt.Sprintf("it holds %s, and its cell sent a heartbeat in the last 60s", describeLocks(c.Locks))
		case c.Terms.GetAttended(), c.State == claimHeld && !ownScript(caller, who) && s.renewed(c.Key):
			return fmt.Sprintf("it holds %s, and the lease of the client that renews it has not lapsed", describeLocks(c.Locks))
		}
	}
	return ""
}

// checkNotAtWork refuses to release another's hold while its work shows a sign of life.
func (v *View) checkNotAtWork(caller *stored.Caller, requestID string, c KeyedClaim, s *Screening) *pb.Refusal {
	if v.madeBy(caller, c.Claim) {
		return nil
	}
	if why := v.SignOfLife(caller, requestID, []KeyedClaim{c}, s); why != "" {
		return stillAtWork(c, why)
	}
	return nil
}

// stillAtWork refuses to free one hold.
func stillAtWork(hold KeyedClaim, why string) *pb.Refusal {
	return refusal.New(pb.Code_CODE_HOLDER_LIVE, "run %s may still be at work: %s. Stop the work, or wait until the "+
		"lease of %s has lapsed. To free the run's locks all the same, run: varroactl runs end --force",
		hold.Run, why, time.Duration(hold.TtlMs)*time.Millisecond)
}

// sameClient reports whether two request ids come from one client, which numbers them after its last dash.
func sameClient(a, b string) bool {
	end := strings.LastIndexByte(a, '-')
	return end > 0 && end == strings.LastIndexByte(b, '-') && a[:end] == b[:end]
}

// ownScript reports whether a caller may be the script that took a hold. With --insecure only the tenant tells.
func ownScript(caller, maker *stored.Caller) bool {
	if caller.GetIdentity() == nil {
		return caller.GetTenant() == maker.Tenant && caller.GetCell() == maker.Cell
	}
	return access.SameUser(caller, maker)
}

// CheckNoHolderNeeds refuses to delete a Team or a Placement without which a holder's next renew would fail.
func (v *View) CheckNoHolderNeeds(caller *stored.Caller, kind stored.Kind, name string, s *Screening) *pb.Refusal {
	const named = 5
	var holders []string
	collect := func(lock *stored.LockName, c KeyedClaim) (full bool) {
		if c.State == claimHeld {
			holders = append(holders, v.describeRun(caller, lock.Owner, c.Claim)+" on "+keyOfLock(lock).String())
		}
		return len(holders) > named
	}
	switch kind {
	case stored.Kind_KIND_TEAM:
		v.eachImporter(name, s, collect)
	case stored.Kind_KIND_PLACEMENT:
		for key := range look(v, v.byInstance, name+sep, s) {
			const parts = 3 // cell, instance, claim
			if c := v.lookAt(ClaimKey(strings.SplitN(key, sep, parts)[parts-1])); collect(c.Locks[0], c) {
				break
			}
		}
	default:
	}
	if len(holders) == 0 {
		return nil
	}
	if len(holders) > named {
		holders[named] = "and more"
	}
	return refusal.New(pb.Code_CODE_CONFLICT, "deleting %s would stop %s. Wait until they have finished, or delete "+
		"it all the same with: varroactl delete --force", name, strings.Join(holders, ", "))
}

// eachImporter visits the holds of other tenants on an owner's locks, until visit returns true.
func (v *View) eachImporter(owner string, s *Screening, visit func(*stored.LockName, KeyedClaim) (done bool)) {
	for name := range look(v, v.locks, owner+sep, s) {
		holders := v.locks.Get(name).Holders
		v.tx.Spend(len(holders) / 16)
		for _, holder := range holders {
			if key := ClaimKey(holder.Claim); key.Tenant() != owner && visit(lockKey(name).lock(), v.lookAt(key)) {
				return
			}
		}
	}
}
