package fsm

import (
	"fmt"
	"iter"

	"github.com/varroa-fleet/recorder/internal/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// placeOf returns what a claim sorts by in a queue.
func placeOf(claim *stored.Claim) string { return number(claim.Arrival) }

func queuePrefix(name lockKey) string { return string(name) + sep }

// editLock returns a copy of a lock's row to change and save. The slices in it are shared.
func (m *Machine) editLock(name lockKey) *stored.Lock {
	row := m.locks.Get(string(name))
	return &stored.Lock{Holders: row.GetHolders(), Waiters: row.GetWaiters(), QueueStart: row.GetQueueStart()}
}

func (m *Machine) saveLock(name lockKey, row *stored.Lock) {
	if len(row.Holders) == 0 && row.Waiters == 0 {
		m.locks.Delete(string(name))
		return
	}
	m.locks.Put(string(name), row)
}

// enqueue puts a claim in a lock's queue, and returns its position.
func (m *Machine) enqueue(name lockKey, key ClaimKey, claim *stored.Claim) uint32 {
	row, place := m.editLock(name), placeOf(claim)
	if row.Waiters == 0 {
		row.QueueStart = []byte(place)
	}
	row.Waiters++
	m.queue.Insert(queuePrefix(name)+place, &stored.Ref{Key: []byte(key)})
	m.saveLock(name, row)
	return row.Waiters
}

// dequeue takes a claim out of a lock's queue. The caller saves the row.
func (m *Machine) dequeue(name lockKey, row *stored.Lock, claim *stored.Claim) {
	m.queue.Delete(queuePrefix(name) + placeOf(claim))
	if row.Waiters--; row.Waiters == 0 {
		row.QueueStart = nil
	}
}

// waiters yields the place and the key of each claim in a lock's queue, in order.
func (m *Machine) waiters(name lockKey, row *stored.Lock) iter.Seq2[string, ClaimKey] {
	return func(yield func(string, ClaimKey) bool) {
		if row.GetWaiters() == 0 {
			return
		}
		prefix := queuePrefix(name)
		for key, ref := range m.queue.Scan(prefix, prefix+string(row.QueueStart)) {
			if !yield(key[len(prefix):], ClaimKey(ref.Key)) {
				return
			}
		}
	}
}

// settle hands on the locks that the last command may have freed.
func (m *Machine) settle() {
	for i := 0; i < len(m.unsettled); i++ {
		m.handOn(m.unsettled[i])
	}
	m.unsettled = m.unsettled[:0]
}

// handOn gives a free lock to its first waiter. A waiter that may no longer have it is dropped,
// which marks the lock as unsettled again.
func (m *Machine) handOn(name lockKey) {
	row := m.editLock(name)
	if len(row.Holders) > 0 || row.Waiters == 0 || m.checkGranting() != nil {
		return
	}
	var first keyedClaim
	for place, key := range m.waiters(name, row) {
		first, row.QueueStart = m.mustClaim(key), []byte(place)
		break
	}
	if r := m.checkLocks(first.Caller, first.Locks...); r != nil {
		m.end(first.key, first.Claim, endingFor(r))
		return
	}
	token := m.nextToken()
	m.dequeue(name, row, first.Claim)
	row.Holders = []*stored.Holder{{Token: token, Claim: string(first.key)}}
	m.saveLock(name, row)
	m.advance(first.key, first.Claim, stored.ClaimState_CLAIM_STATE_HELD, token)
}

func endingFor(r *pb.Refusal) stored.Ending {
	if r.Code == pb.Code_CODE_CROSS_TENANT {
		return stored.Ending_ENDING_REVOKED
	}
	return stored.Ending_ENDING_DISPLACED
}

// dropRevoked drops the waiters on an owner's locks whose tenants have lost the export.
func (m *Machine) dropRevoked(owner string) {
	var revoked []keyedClaim
	for _, ref := range m.queue.Scan(owner+sep, "") {
		if c := m.mustClaim(ClaimKey(ref.Key)); !m.exportsLock(c.Locks[0], c.Caller.Tenant) {
			revoked = append(revoked, c)
		}
	}
	m.endAll(revoked, stored.Ending_ENDING_REVOKED)
}

// describeBlocker says, for people, what keeps a waiter from a lock.
func (m *Machine) describeBlocker(name lockKey) string {
	holders := m.locks.Get(string(name)).GetHolders()
	if len(holders) == 0 {
		if r := m.checkGranting(); r != nil {
			return r.Message
		}
		return "others are ahead in the queue"
	}
	holder := m.mustClaim(ClaimKey(holders[0].Claim))
	who := fmt.Sprintf("run %s of tenant %s", holder.Run, holder.Caller.Tenant)
	if holder.Caller.Cell != "" {
		who += " on cell " + holder.Caller.Cell
	}
	if holder.State == stored.ClaimState_CLAIM_STATE_RELEASING {
		return "releasing, last held by " + who + "; it stays blocked until that run ends or an operator forces the release"
	}
	return "held by " + who
}

// Blocker says, for people, what keeps a waiting claim from its lock.
func (v View) Blocker(claim *stored.Claim) string {
	return v.m.describeBlocker(keyOfLock(claim.Locks[0]))
}

// Queue yields the claims that wait for a lock, in order.
func (v View) Queue(owner, name string) iter.Seq[ClaimKey] {
	return func(yield func(ClaimKey) bool) {
		lock := keyOfLock(&stored.LockName{Owner: owner, Name: name})
		for _, key := range v.m.waiters(lock, v.m.locks.Get(string(lock))) {
			if !yield(key) {
				return
			}
		}
	}
}
