package fsm

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/fsm/txn"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// A command is its rule, then the tasks that the rule has asked for, and then the hand-offs of the locks that
// were freed. Whatever the budget cuts off is stored as a chore, and each Tidy command takes that further. The
// order of the work is the same wherever it is cut.

// choreRetry is the delay that a refusal for unfinished chores asks for.
const choreRetry = 250 * time.Millisecond

// ChoreKey names a chore.
type ChoreKey string

// Payer returns whose chore it is.
func (k ChoreKey) Payer() txn.Payer {
	payer, _, _ := strings.Cut(string(k), state.Sep)
	return txn.Payer(payer)
}

// PayerOf returns who pays for a caller's work: its tenant, or else its cell or its user.
func PayerOf(caller *stored.Caller) txn.Payer {
	if caller == nil || caller.Tenant != "" {
		return txn.Payer(caller.GetTenant())
	}
	return payerBehind(caller)
}

// payerBehind returns a caller's cell or user as a payer. No tenant's name has a control character.
func payerBehind(caller *stored.Caller) txn.Payer { return txn.Payer("\x01" + access.Actor(caller)) }

// Payer returns who pays for a command. What the leader does about a claim or an instance is paid by its owner.
func Payer(cmd *stored.Command) txn.Payer {
	ofCell := func(cell string) txn.Payer { return PayerOf(&stored.Caller{Cell: cell}) }
	switch op := cmd.Op.(type) {
	case *stored.Command_Expire:
		return txn.Payer(locks.ClaimKey(op.Expire.Claim).Tenant())
	case *stored.Command_MarkSilent:
		return ofCell(op.MarkSilent.Cell)
	case *stored.Command_InterruptInstance:
		return ofCell(op.InterruptInstance.Cell)
	case *stored.Command_ExportSchedules:
		return ofCell(cmd.Caller.GetCell())
	case *stored.Command_Tidy:
		return txn.Payer(op.Tidy.Payer)
	case *stored.Command_Acquire, *stored.Command_Withdraw, *stored.Command_Release, *stored.Command_InterruptRun,
		*stored.Command_EndRun, *stored.Command_TriggerRun, *stored.Command_ClaimRun, *stored.Command_RecordRun,
		*stored.Command_ReportRun, *stored.Command_SummarizeRun, *stored.Command_SetValue, *stored.Command_CancelRun:
		return PayerOf(cmd.Caller)
	}
	// The other commands do not act as the caller's tenant, so nothing checks that the caller may name it.
	if cmd.Caller.GetIdentity() != nil {
		return payerBehind(cmd.Caller)
	}
	return PayerOf(cmd.Caller)
}

// complete does what follows a command's rule, and stores what is left of that.
func (m *Machine) complete(cmd *stored.Command, result *Result) {
	if len(m.tx.Tasks()) == 0 && m.locks.Settle() {
		if chore := result.Receipt.GetChore(); len(chore) > 0 { // that of an earlier copy
			result.Chore, result.receiptKey = ChoreKey(chore), txn.ReceiptKey(cmd)
		}
		return
	}
	chore := &stored.Chore{Caller: cmd.Caller, RequestId: cmd.RequestId, Tasks: m.tx.Tasks(), Receipt: result.Receipt}
	if result.Receipt != nil {
		chore.ReceiptKey = []byte(txn.ReceiptKey(cmd))
	}
	key := m.newChoreKey(Payer(cmd))
	m.tx.Counters.Chores++
	receipt, done := m.advance(key, chore)
	if result.Receipt != nil {
		result.Receipt, result.receiptKey = receipt, string(chore.ReceiptKey)
	}
	if !done {
		result.Chore = key
	}
}

func (m *Machine) newChoreKey(payer txn.Payer) ChoreKey {
	for n := uint64(0); ; n++ {
		if key := string(payer) + state.Sep + state.Number(m.tx.Index) + state.Number(n); m.chores.Get(key) == nil {
			return ChoreKey(key)
		}
	}
}

// tidy takes a payer's chores further, oldest first.
func (m *Machine) tidy(payer txn.Payer) {
	for !m.tx.Exhausted() {
		key, found := m.chores.First(string(payer)+state.Sep, "")
		if !found {
			return
		}
		if _, done := m.advance(ChoreKey(key), m.chores.Get(key)); !done {
			return
		}
		m.tx.Spend(1)
	}
}

// advance works on a chore until it is done or the budget is spent, and returns its receipt so far.
func (m *Machine) advance(key ChoreKey, row *stored.Chore) (receipt *stored.Receipt, done bool) {
	// The tasks can be large, and never change, so the copy shares them.
	chore := &stored.Chore{
		Caller: row.Caller, RequestId: row.RequestId, Tasks: row.Tasks, From: row.From, Position: row.Position,
		Freed:   proto.CloneOf(cmp.Or(row.Freed, &stored.Freed{})),
		Receipt: proto.CloneOf(cmp.Or(row.Receipt, &stored.Receipt{})), ReceiptKey: row.ReceiptKey, Unsettled: row.Unsettled,
	}
	for len(chore.Tasks) > 0 && m.step(key, chore, chore.Tasks[0]) {
		chore.Tasks, chore.From, chore.Position = chore.Tasks[1:], nil, 0
	}
	if done = len(chore.Tasks) == 0 && m.settle(key); done {
		chore.Receipt.Chore = nil
		m.chores.Delete(string(key))
		m.tx.Counters.Chores--
	} else {
		chore.Receipt.Chore = []byte(key)
		m.locks.StoreUnsettled(string(key), chore)
		m.chores.Put(string(key), chore)
	}
	if len(chore.ReceiptKey) > 0 {
		m.tx.AmendReceipt(string(chore.ReceiptKey), chore.Receipt)
	}
	return chore.Receipt, done
}

func (m *Machine) settle(key ChoreKey) (done bool) {
	return m.locks.SettleStored(string(key)) && m.locks.Settle()
}

// step hands a task to its layer, which reports whether it is done.
func (m *Machine) step(key ChoreKey, chore *stored.Chore, task *stored.Task) (done bool) {
	switch task := task.Kind.(type) {
	case *stored.Task_Settle:
		return m.settle(key)
	case *stored.Task_FreeRun:
		return m.runs.FreeRun(chore, task.FreeRun)
	case *stored.Task_InterruptClaims:
		return m.runs.InterruptClaims(chore, task.InterruptClaims)
	case *stored.Task_Fire:
		return m.runs.Fire(chore, string(task.Fire))
	case *stored.Task_ExportSchedules:
		return m.runs.ReplaceSchedules(chore, task.ExportSchedules)
	case *stored.Task_DropSchedules:
		return m.runs.DropSchedules(chore, task.DropSchedules)
	case *stored.Task_FreeInstance:
		return m.locks.FreeInstance(chore, task.FreeInstance)
	case *stored.Task_DropWaits:
		return m.locks.DropWaits(chore, task.DropWaits)
	case *stored.Task_DropRevoked:
		return m.locks.DropRevoked(chore, task.DropRevoked)
	case *stored.Task_WakeQueues:
		return m.locks.WakeQueues(chore, "")
	case *stored.Task_WakeOwner:
		return m.locks.WakeQueues(chore, task.WakeOwner+state.Sep)
	case *stored.Task_BreakDeadlocks:
		return m.locks.BreakDeadlocks(chore, task.BreakDeadlocks)
	case *stored.Task_UnreserveRevoked:
		return m.locks.UnreserveRevoked(chore, task.UnreserveRevoked)
	}
	panic(fmt.Sprintf("no rule for the task %T", task.Kind))
}

// checkChores refuses a command whose payer has so many chores, or more.
func (v View) checkChores(cmd *stored.Command, limit int) *pb.Refusal {
	if v.Chores() < limit {
		return nil
	}
	count := 0
	for range v.m.chores.Keys(string(Payer(cmd))+state.Sep, "") {
		if count++; count == limit {
			return refusal.Throttled(choreRetry, "the caller has reached its limit of %d large changes under way", limit)
		}
	}
	return nil
}

// checkTidy refuses a command that could be put off, while its payer has too many chores.
func (v View) checkTidy(cmd *stored.Command) *pb.Refusal {
	if !HasGuards(cmd) || cmd.GetRelease() != nil || cmd.GetReportRun() != nil {
		return nil
	}
	return v.checkChores(cmd, limits.Chores)
}

// Chores returns how many commands are not yet done.
func (v View) Chores() int { return int(v.m.tx.Counters.Chores) }

// HasChores reports whether some command of a payer is not yet done.
func (v View) HasChores(payer txn.Payer) bool { return v.m.chores.HasPrefix(string(payer) + state.Sep) }

// PayersWithChores returns each payer for which HasChores holds.
func (v View) PayersWithChores() (payers []txn.Payer) {
	for key, found := v.m.chores.First("", ""); found; {
		payer := ChoreKey(key).Payer()
		payers = append(payers, payer)
		key, found = v.m.chores.First("", state.Past(string(payer)))
	}
	return payers
}

// Completed reports whether the chore of a result is done, and if so returns the final result.
func (v View) Completed(result Result) (Result, bool) {
	if v.m.chores.Get(string(result.Chore)) != nil {
		return result, false
	}
	if result.Chore = ""; result.Receipt != nil {
		if result.Receipt = v.m.tx.Receipt(result.receiptKey); result.Receipt == nil {
			result.Refusal = refusal.Unavailable("the call has taken effect, and its outcome is no longer known")
		}
	}
	return result, true
}
