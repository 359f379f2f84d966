package locks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// ForceRelease frees a releasing hold on an operator's word.
func (w *Writer) ForceRelease(cmd *stored.Command, op *stored.ForceRelease) (*stored.Receipt, *pb.Refusal) {
	hold, r := w.FindToForce(cmd, op)
	if r != nil {
		return nil, r
	}
	w.endBy(cause{cmd.Caller, op.Reason}, hold, stored.Ending_ENDING_FORCED)
	w.auditClaim(cmd.Caller, "fleetlock.force_released", hold.Claim, op.Reason)
	return &stored.Receipt{Token: hold.Token}, nil
}

// FindToForce returns the hold that a force release names, unless its work may still be running.
func (v *View) FindToForce(cmd *stored.Command, op *stored.ForceRelease) (KeyedClaim, *pb.Refusal) {
	caller := cmd.Caller
	if r := v.checkOnLock(caller, access.LocksRelease, op.Lock.Owner, op.Lock, "force a release"); r != nil {
		return KeyedClaim{}, r
	}
	hold, r := v.findReleasing(caller, op)
	if r == nil {
		r = v.CheckForce(caller, []KeyedClaim{hold}, "force this release")
	}
	if r != nil {
		return KeyedClaim{}, r
	}
	if who := hold.Caller; v.objects.Live(objects.Instance{Cell: who.Cell, UID: who.Instance}) {
		cell := "a cell of tenant " + who.Tenant
		if v.mayName(caller, op.Lock.Owner, hold.Claim) {
			cell = fmt.Sprintf("cell %s (instance %q)", who.Cell, who.Instance)
		}
		return KeyedClaim{}, refusal.New(pb.Code_CODE_HOLDER_LIVE,
			"%s sent a heartbeat in the last 60s, so run %s may still be at work; stop the build on that cell, or restart the cell",
			cell, hold.Run)
	}
	if hold.Terms.GetAttended() && v.tx.Guarded() && !sameClient(cmd.RequestId, hold.Key.requestID()) {
		return KeyedClaim{}, stillAtWork(hold, "it was interrupted, and its client has until its lease lapses to stop the work")
	}
	return hold, nil
}

func (v *View) findReleasing(caller *stored.Caller, op *stored.ForceRelease) (KeyedClaim, *pb.Refusal) {
	name := keyOfLock(op.Lock)
	holders := v.locks.Get(string(name)).GetHolders()
	if len(holders) == 0 {
		return KeyedClaim{}, refusal.New(pb.Code_CODE_NOT_FOUND, "no one holds %s", name)
	}
	var named []KeyedClaim
	for _, holder := range holders {
		if hold := v.lookAt(ClaimKey(holder.Claim)); names(op, hold.Claim) {
			named = append(named, hold)
		}
	}
	switch {
	case len(named) == 0 && op.Token != 0:
		return KeyedClaim{}, refusal.New(pb.Code_CODE_CONFLICT,
			"%s no longer has that hold, with token %d: it is %s", name, op.Token, v.describeHolders(caller, name, holders))
	case len(named) == 0:
		return KeyedClaim{}, refusal.New(pb.Code_CODE_NOT_FOUND,
			"run %s does not hold %s: it is %s", op.Run, name, v.describeHolders(caller, name, holders))
	case len(named) > 1 && v.tx.Guarded():
		return KeyedClaim{}, refusal.Invalid("%s has %d holds of a run %s, such as token %d of tenant %s and token %d of "+
			"tenant %s; name one with --token or --holder-tenant", name, len(named), op.Run,
			named[0].Token, named[0].Caller.Tenant, named[1].Token, named[1].Caller.Tenant)
	}
	if i := slices.IndexFunc(named, func(c KeyedClaim) bool { return c.State == claimReleasing }); i >= 0 {
		return named[i], nil
	}
	return KeyedClaim{}, refusal.New(pb.Code_CODE_NOT_RELEASING,
		"run %s holds %s and its lease has not lapsed; stop its work, and interrupt the run first", named[0].Run, name)
}

// names reports whether a hold fits all that a force release says of it. A token can stand in for the run.
func names(op *stored.ForceRelease, hold *stored.Claim) bool {
	run := op.Run == hold.Run || op.Run == "" && op.Token != 0
	token := op.Token == 0 || op.Token == hold.Token
	return run && token && (op.HolderTenant == "" || op.HolderTenant == hold.Caller.Tenant)
}

// DropWaiter has a run's waits for a lock ended, on an operator's word.
func (w *Writer) DropWaiter(caller *stored.Caller, op *stored.DropWaiter) (*stored.Receipt, *pb.Refusal) {
	prefix, r := w.FindToDrop(caller, op)
	if r != nil {
		return nil, r
	}
	task := &stored.DropWaits{Lock: op.Lock, Prefix: []byte(prefix), Reason: op.Reason}
	w.tx.Later(&stored.Task{Kind: &stored.Task_DropWaits{DropWaits: task}})
	return &stored.Receipt{}, nil
}

// DropWaits ends the waits that a DropWaiter has named, and audits each.
func (w *Writer) DropWaits(chore *stored.Chore, task *stored.DropWaits) (done bool) {
	return txn.Walk(w.tx, w.claims, string(task.Prefix), chore, func(key string) {
		if c := w.lookAt(ClaimKey(key)); c.Token == 0 && hasLock(c.Locks, task.Lock) {
			w.auditClaim(chore.Caller, "fleetlock.waiter_dropped", c.Claim, task.Reason)
			w.endFor(chore, c, stored.Ending_ENDING_DROPPED, task.Reason)
		}
	})
}

// FindToDrop returns what the keys of the waits that a DropWaiter names begin with.
func (v *View) FindToDrop(caller *stored.Caller, op *stored.DropWaiter) (prefix string, r *pb.Refusal) {
	if r := v.checkOnLock(caller, access.LocksRelease, op.Lock.Owner, op.Lock, "drop a waiter"); r != nil {
		return "", r
	}
	if prefix = op.Run + sep; op.HolderTenant != "" {
		prefix += op.HolderTenant + sep
	}
	lock := v.editLock(keyOfLock(op.Lock))
	v.tx.Spend(int(lock.Waiters) / 8)
	var tenants []string
	for _, place := range v.waiters(lock) {
		if strings.HasPrefix(place.Claim, prefix) {
			tenants = append(tenants, ClaimKey(place.Claim).Tenant())
		}
	}
	if len(tenants) == 0 {
		return "", refusal.New(pb.Code_CODE_NOT_FOUND, "run %s is not waiting for %s", op.Run, lock.name)
	}
	switch first, last := slices.Min(tenants), slices.Max(tenants); {
	case first == last:
		return op.Run + sep + first + sep, nil
	case v.tx.Guarded():
		return "", refusal.Invalid("tenants %s and %s both have a run %s that waits for %s; name one with --holder-tenant",
			first, last, op.Run, lock.name)
	}
	return prefix, nil
}
