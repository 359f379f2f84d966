package locks

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/fsm/journal"
	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// A lock's value is written by its exclusive holder, who from then on is its leader. An election is no more than
// that. The writer's tenant pays for the value, so that an importer cannot use up the owner's share.
//
// A value is too large for the journal, whose pages are read and written whole. So its event is there, and its
// text is in a table that keeps each tenant's latest writes.

const (
	// writtenOverhead is the least that a kept write is charged. It bounds the rows that one write can push out.
	writtenOverhead = 1 << 10
	// writtenBytesPerRow is low because a value's cost is on the disk, which gets it three times. The largest so
	// fills a payer's part of an entry by itself.
	writtenBytesPerRow = 32
)

// FindWriter returns the hold under which a value would be written.
func (v *View) FindWriter(caller *stored.Caller, op *stored.SetValue) (KeyedClaim, *pb.Refusal) {
	// A paused cluster was restored, and its holds may have ended since the backup.
	if r := refusal.First(v.CheckAcquire(caller, op.Lock), v.CheckGranting()); r != nil {
		return KeyedClaim{}, r
	}
	name := keyOfLock(op.Lock)
	v.tx.Spend(len(v.locks.Get(string(name)).GetHolders()) / 16)
	hold, _ := v.findHold(op.Lock, "", "", op.Token)
	if hold.Claim == nil || hold.Caller.Tenant != caller.Tenant || !v.madeBy(caller, hold.Claim) {
		return KeyedClaim{}, refusal.New(pb.Code_CODE_LOCK_LOST, "the caller does not hold %s with token %d", name, op.Token)
	}
	_, r := v.CheckRenew(caller, op.Lock, hold.Run, op.Token)
	if r = refusal.First(r, v.CheckLimit(op.Lock, op.Token, v.tx.Now)); r != nil {
		return KeyedClaim{}, r
	}
	if !alone(hold.Claim) {
		return KeyedClaim{}, refusal.New(pb.Code_CODE_LOCK_LOST,
			"the hold on %s is %s, and only an exclusive holder may set its value", name, modeName(modeOf(hold.Claim)))
	}
	return hold, nil
}

// SetValue replaces a lock's value, or with an empty one deletes it.
func (w *Writer) SetValue(caller *stored.Caller, op *stored.SetValue) (*stored.Receipt, *pb.Refusal) {
	hold, r := w.FindWriter(caller, op)
	if r != nil {
		return nil, r
	}
	name := keyOfLock(op.Lock)
	old := w.values.Get(string(name))
	var value *stored.Value
	if op.Value != "" {
		value = &stored.Value{Text: op.Value, Token: op.Token, Tenant: caller.Tenant, Updated: w.tx.Now}
	}
	w.tx.Spend(txn.RowsOf(len(old.GetText())) + 2 + len(op.Value)/writtenBytesPerRow)
	if r := w.checkValueShare(name, old, value); r != nil {
		return nil, r
	}
	w.chargeValue(name, old, -1)
	w.chargeValue(name, value, 1)
	if value == nil {
		w.values.Delete(string(name))
	} else {
		w.values.Put(string(name), value)
	}
	if bit := leadBit(hold.Claim, op.Lock); hold.Leads&bit == 0 {
		next := proto.CloneOf(hold.Claim)
		next.Leads |= bit
		w.claims.Put(string(hold.Key), next)
	}
	w.journalEach(journal.ValueSet, w.recordOf(hold.Claim), op.Lock)
	w.keepWritten(caller.Tenant, op.Value)
	return &stored.Receipt{Changed: true}, nil
}

func leadBit(claim *stored.Claim, lock *stored.LockName) uint32 {
	return 1 << slices.IndexFunc(claim.Locks, func(l *stored.LockName) bool { return sameLock(l, lock) })
}

func valueBytes(name lockKey, value *stored.Value) int64 {
	const fields = 40
	if value == nil {
		return 0
	}
	return int64(txn.RowOverhead + fields + len(name) + len(value.Tenant) + len(value.Text))
}

// checkValueShare refuses a write that adds to a share that is full. A sixteenth of a tenant's storage is for values.
func (v *View) checkValueShare(name lockKey, old, value *stored.Value) *pb.Refusal {
	growth := valueBytes(name, value)
	if old.GetTenant() == value.GetTenant() {
		growth -= valueBytes(name, old)
	}
	share := max(v.tx.ShareBytes()/16, limits.MinTenantStorage)
	if growth > 0 && v.tx.Share(txn.Account(value.Tenant)).GetValueBytes()+growth > share {
		return refusal.Invalid("the values that tenant %s has written would pass their limit of %d MiB; "+
			"find some with varroactl locks value list, and set them empty", value.Tenant, share>>20)
	}
	return nil
}

func (w *Writer) chargeValue(name lockKey, value *stored.Value, sign int64) {
	if value != nil {
		w.tx.EditShare(txn.Account(value.Tenant), func(s *stored.Share) { s.ValueBytes += sign * valueBytes(name, value) })
	}
}

func writtenKey(tenant string, revision uint64) string { return tenant + sep + state.Number(revision) }

// keepWritten keeps the text of the journal's last event, and drops the tenant's oldest to make room.
func (w *Writer) keepWritten(tenant, text string) {
	w.written.Insert(writtenKey(tenant, w.tx.Counters.Revision), &stored.WrittenValue{Text: text})
	kept := w.tx.Share(txn.Account(tenant)).GetWrittenBytes() + int64(writtenOverhead+len(text))
	for kept > limits.WrittenValues {
		oldest, _ := w.written.First(tenant+sep, "")
		size := len(w.written.Get(oldest).Text)
		w.tx.Spend(txn.RowsOf(size))
		w.written.Delete(oldest)
		kept -= int64(writtenOverhead + size)
	}
	w.tx.EditShare(txn.Account(tenant), func(s *stored.Share) { s.WrittenBytes = kept })
}

// Written returns the value that a tenant's event of the journal wrote, if that is still kept.
func (v *View) Written(tenant string, revision uint64) (text string, kept bool) {
	row := v.written.Get(writtenKey(tenant, revision))
	return row.GetText(), row != nil
}

// Value returns a lock's value or nil, and the token of its leader or 0.
func (v *View) Value(caller *stored.Caller, lock *stored.LockName) (value *stored.Value, leader uint64, r *pb.Refusal) {
	if r := v.checkReader(caller, lock, "read a lock's value"); r != nil {
		return nil, 0, r
	}
	name := string(keyOfLock(lock))
	if holders := v.locks.Get(name).GetHolders(); len(holders) == 1 {
		hold := v.mustClaim(ClaimKey(holders[0].Claim))
		if hold.Leads&leadBit(hold.Claim, lock) != 0 && hold.State == claimHeld && !v.outlivesRun(hold.Claim) {
			leader = hold.Token
		}
	}
	value = v.values.Get(name)
	v.tx.Spend(txn.RowsOf(len(value.GetText())))
	return value, leader, nil
}

// ListedValue is a value with its lock.
type ListedValue struct {
	Lock *stored.LockName
	*stored.Value
	// Cursor continues the list after this value.
	Cursor string
}

// Values returns one step of the values that are in sight, and the cursor of the next, or "" after the last. That
// cursor may name a lock that is out of sight.
func (v *View) Values(sight *Sight, q Query) (values []ListedValue, next string) {
	prefix, step := "", v.tx.BeginRead()
	if q.Owner != "" {
		prefix = q.Owner + sep
	}
	for key, value := range v.values.Scan(prefix, q.After) {
		if next != "" && (len(values) == q.Limit || step.Over()) {
			return values, next
		}
		step.Row(len(value.Text))
		next = key + sep
		if owner, _, _ := strings.Cut(key, sep); sight.Sees(owner, value.Tenant) {
			values = append(values, ListedValue{lockKey(key).lock(), value, next})
		}
	}
	return values, ""
}
