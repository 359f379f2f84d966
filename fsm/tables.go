package fsm

import (
	"encoding/binary"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
)

// tables lists all that is stored. Their names and keys are a stored format.
type tables struct {
	singletons state.Table[*stored.Counters]

	claims     state.Table[*stored.Claim] // run, tenant, request id
	locks      state.Table[*stored.Lock]  // owner, name
	queue      state.Table[*stored.Place] // owner, name, place
	nested     state.Table[*stored.Ref]   // enclosing claim, waiting claim → nothing
	thaws      state.Table[*stored.Ref]   // time, owner, name → nothing
	byInstance state.Table[*stored.Ref]   // cell, instance, claim → nothing
	usage      state.Table[*stored.Usage] // tenant
	stuck      state.Table[*stored.Ref]   // owner, name, token of a releasing hold → nothing
	frozen     state.Table[*stored.Ref]   // owner, name, "" → nothing

	roles, bindings, jenkinsRoles, jenkinsBindings state.Table[*stored.Object] // name

	journalPages state.Table[*stored.JournalPage] // page number
	endingPages  state.Table[*stored.EndingPage]  // page number
	receipts     state.Table[*stored.Receipt]     // fingerprint of the request
	receiptOrder state.Table[*stored.Ref]         // receipt number → fingerprint

	teams      state.Table[*stored.Object]   // name
	placements state.Table[*stored.Object]   // cell
	runs       state.Table[*stored.Run]      // run, tenant
	instances  state.Table[*stored.Instance] // cell, instance
	aging      state.Table[*stored.Ref]      // time, kind of row, its key → nothing
	audits     state.Table[*stored.Audit]    // audit number

	runTables
}

func declareTables(s *state.Store) tables {
	return tables{
		singletons:   state.NewTable[stored.Counters](s, "counters"),
		claims:       state.NewTable[stored.Claim](s, "claims"),
		locks:        state.NewTable[stored.Lock](s, "locks"),
		queue:        state.NewTable[stored.Place](s, "queue"),
		nested:       state.NewTable[stored.Ref](s, "nested"),
		thaws:        state.NewTable[stored.Ref](s, "thaws"),
		journalPages: state.NewTable[stored.JournalPage](s, "journal"),
		byInstance:   state.NewTable[stored.Ref](s, "claims_by_instance"),
		usage:        state.NewTable[stored.Usage](s, "usage"),
		stuck:        state.NewTable[stored.Ref](s, "releasing"),
		frozen:       state.NewTable[stored.Ref](s, "frozen"),

		roles:           state.NewTable[stored.Object](s, "varroa_roles"),
		bindings:        state.NewTable[stored.Object](s, "varroa_role_bindings"),
		jenkinsRoles:    state.NewTable[stored.Object](s, "jenkins_roles"),
		jenkinsBindings: state.NewTable[stored.Object](s, "jenkins_role_bindings"),

		endingPages:  state.NewTable[stored.EndingPage](s, "endings"),
		receipts:     state.NewTable[stored.Receipt](s, "receipts"),
		receiptOrder: state.NewTable[stored.Ref](s, "receipt_order"),
		teams:        state.NewTable[stored.Object](s, "teams"),
		placements:   state.NewTable[stored.Object](s, "placements").Cached(),
		runs:         state.NewTable[stored.Run](s, "runs"),
		instances:    state.NewTable[stored.Instance](s, "instances"),
		aging:        state.NewTable[stored.Ref](s, "aging"),
		audits:       state.NewTable[stored.Audit](s, "audit"),
		runTables:    declareRunTables(s),
	}
}

const (
	countersKey = "counters"
	// sep joins the parts of a key. No name may hold a control character, so none holds this.
	sep = "\x00"
)

// past returns a key that sorts after all keys that begin with these parts, and before the next.
func past(parts string) string { return parts + "\x01" }

// ClaimKey identifies a claim: the wait or hold that one acquire leads to.
type ClaimKey string

// KeyOf returns the key of the claim that a request makes. The run comes first, so that the
// claims of a run need no index of their own.
func KeyOf(run, tenant, requestID string) ClaimKey {
	return ClaimKey(run + sep + tenant + sep + requestID)
}

type lockKey string

func keyOfLock(lock *stored.LockName) lockKey { return lockKey(lock.Owner + sep + lock.Name) }

func (k lockKey) lock() *stored.LockName {
	owner, name, _ := strings.Cut(string(k), sep)
	return &stored.LockName{Owner: owner, Name: name}
}

func (k lockKey) owner() string {
	owner, _, _ := strings.Cut(string(k), sep)
	return owner
}

// String returns the lock as users see it: owner/name.
func (k lockKey) String() string { return strings.Replace(string(k), sep, "/", 1) }

// number encodes n so that keys sort as their numbers do.
func number(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }

func parseNumber(key string) uint64 { return binary.BigEndian.Uint64([]byte(key)) }
