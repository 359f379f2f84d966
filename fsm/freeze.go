package fsm

import (
	"time"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/journal"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func thawKey(until int64, name lockKey) string { return number(uint64(until)) + string(name) }

// freeze begins a freeze, or replaces the reason and the end of one.
func (m *Machine) freeze(caller *stored.Caller, op *stored.FreezeLock) (*stored.Receipt, *pb.Refusal) {
	if r := m.checkAllowed(caller, access.LocksFreeze, op.Lock.Owner, "freeze a lock"); r != nil {
		return nil, r
	}
	lock := m.editLock(keyOfLock(op.Lock))
	switch {
	case op.Until != 0 && op.Until <= max(m.now, 0):
		return nil, refusal.Invalid("the freeze would end at %s, which has passed", time.UnixMicro(op.Until).UTC().Format(time.RFC3339))
	case lock.Freeze == nil && m.counters.Freezes >= limits.Freezes:
		return nil, refusal.Invalid("the limit of %d frozen locks has been reached", limits.Freezes)
	}
	m.setFreeze(lock, &stored.Freeze{Reason: op.Reason, Since: m.now, Until: op.Until})
	m.audit(caller, &stored.Audit{Action: "fleetlock.frozen", Target: lock.name.String(), Tenant: op.Lock.Owner, Reason: op.Reason})
	return &stored.Receipt{Changed: true}, nil
}

func (m *Machine) thaw(caller *stored.Caller, op *stored.Thaw) (*stored.Receipt, *pb.Refusal) {
	if r := m.checkAllowed(caller, access.LocksFreeze, op.Lock.Owner, "thaw a lock"); r != nil {
		return nil, r
	}
	lock := m.editLock(keyOfLock(op.Lock))
	if lock.Freeze == nil {
		return &stored.Receipt{}, nil
	}
	m.setFreeze(lock, nil)
	m.audit(caller, &stored.Audit{Action: "fleetlock.thawed", Target: lock.name.String(), Tenant: op.Lock.Owner})
	return &stored.Receipt{Changed: true}, nil
}

func (m *Machine) thawDue() {
	for _, name := range m.dueThaws(m.now, pruneStep) {
		m.setFreeze(m.editLock(name), nil)
		m.audit(nil, &stored.Audit{Action: "fleetlock.thawed", Actor: "recorder", Target: name.String(), Tenant: name.lock().Owner, Reason: "the freeze's time was up"})
	}
}

func (m *Machine) dueThaws(now int64, limit int) []lockKey {
	var due []lockKey
	for key := range m.thaws.Scan("", "") {
		if len(due) == limit || int64(parseNumber(key)) > now {
			break
		}
		due = append(due, lockKey(key[8:]))
	}
	return due
}

// ThawDue reports whether some freeze's time is up.
func (v View) ThawDue(now time.Time) bool { return len(v.m.dueThaws(now.UnixMicro(), 1)) > 0 }

// setFreeze gives a lock a freeze, or with nil thaws it.
func (m *Machine) setFreeze(lock lockEdit, freeze *stored.Freeze) {
	if old := lock.Freeze; old != nil {
		m.counters.Freezes--
		m.frozen.Delete(queuePrefix(lock.name))
		m.thaws.Delete(thawKey(old.Until, lock.name))
	}
	name := lock.name.lock()
	record := journal.Record{Kind: journal.Thawed, Owner: name.Owner, Name: name.Name}
	if freeze != nil {
		m.counters.Freezes++
		m.frozen.Put(queuePrefix(lock.name), &stored.Ref{})
		if freeze.Until != 0 {
			m.thaws.Insert(thawKey(freeze.Until, lock.name), &stored.Ref{})
		}
		record.Kind, record.Note, record.Until = journal.Frozen, freeze.Reason, freeze.Until
	}
	lock.Freeze = freeze
	m.saveLock(lock)
	m.unsettle(lock)
	m.record(&record)
}

func (m *Machine) dropWaiter(caller *stored.Caller, op *stored.DropWaiter) (*stored.Receipt, *pb.Refusal) {
	if r := m.checkAllowed(caller, access.LocksRelease, op.Lock.Owner, "drop a waiter"); r != nil {
		return nil, r
	}
	var waits []keyedClaim
	for key, claim := range m.claims.Scan(op.Run+sep, "") {
		if claim.Token == 0 && hasLock(claim.Locks, op.Lock) {
			waits = append(waits, keyedClaim{ClaimKey(key), claim})
		}
	}
	if len(waits) == 0 {
		return nil, refusal.New(pb.Code_CODE_NOT_FOUND, "run %s is not waiting for %s", op.Run, keyOfLock(op.Lock))
	}
	for _, c := range waits {
		m.auditClaim(caller, "fleetlock.waiter_dropped", c.Claim, op.Reason)
	}
	return m.endAll(waits, stored.Ending_ENDING_DROPPED), nil
}
