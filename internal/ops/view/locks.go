package view

import (
	"time"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Lock is one hold, wait or freeze. Every field is always there, so that scripts need no defaults.
type Lock struct {
	Lock         string    `json:"lock" jsonschema:"OWNER/NAME"`
	State        string    `json:"state" jsonschema:"held, waiting, releasing or frozen; empty once it has ended"`
	Run          string    `json:"run"`
	Token        uint64    `json:"token" jsonschema:"the fencing token; 0 unless the lock was granted"`
	Position     uint32    `json:"position" jsonschema:"a waiter's place in the queue, from 1"`
	Owner        string    `json:"owner"`
	Name         string    `json:"name"`
	Tenant       string    `json:"tenant" jsonschema:"the tenant of the run"`
	Cell         string    `json:"cell"`
	Instance     string    `json:"instance"`
	Job          string    `json:"job"`
	TTLSeconds   float64   `json:"ttlSeconds"`
	FreeOnExpiry bool      `json:"freeOnExpiry"`
	Since        time.Time `json:"since" jsonschema:"when it entered its state"`
	Terms
	Until    *time.Time `json:"until" jsonschema:"when a freeze ends by itself"`
	Holder   Holder     `json:"holder"`
	Also     []string   `json:"also" jsonschema:"in a list, the other locks of the same acquire, which end with this one"`
	Redacted bool       `json:"redacted" jsonschema:"the caller only imports the lock, so the run and its details are left out"`
}

// Holder says whose hold or wait it is. All but the user is the caller's own text, and may be empty.
type Holder struct {
	User string `json:"user" jsonschema:"the user that the recorder has verified"`
	Host string `json:"host"`
	PID  uint32 `json:"pid"`
	Pod  string `json:"pod"`
	Link string `json:"link" jsonschema:"the CI job's URL; not verified, and not always http or https"`
}

// Terms is how a lock was asked for. A freeze has only a note, which is its reason.
type Terms struct {
	Mode     string `json:"mode" jsonschema:"exclusive, shared or counted; empty for a freeze"`
	Limit    uint32 `json:"limit"`
	Priority int32  `json:"priority"`
	Note     string `json:"note" jsonschema:"the caller's note, or the reason for a freeze"`
}

// Outcome says how a hold or a wait has fared.
type Outcome struct {
	WaitedSeconds    float64 `json:"waitedSeconds"`
	HeldSeconds      float64 `json:"heldSeconds"`
	Ending           string  `json:"ending" jsonschema:"how it ended, such as released, lapsed or forced"`
	ReleasingSeconds float64 `json:"releasingSeconds" jsonschema:"how much of heldSeconds it spent releasing"`
	EndedBy          string  `json:"endedBy" jsonschema:"who ended it, if not its holder or the recorder"`
	Reason           string  `json:"reason" jsonschema:"the reason that they gave"`
}

// PastHold is a hold that has ended, or a wait that ended with no grant.
type PastHold struct {
	Lock     string `json:"lock"`
	Run      string `json:"run"`
	Token    uint64 `json:"token"`
	Owner    string `json:"owner"`
	Name     string `json:"name"`
	Tenant   string `json:"tenant"`
	Cell     string `json:"cell"`
	Instance string `json:"instance"`
	Job      string `json:"job"`
	Terms
	Outcome
	Ended   time.Time `json:"ended"`
	Granted bool      `json:"granted" jsonschema:"false for a wait that never got the lock; its token is 0"`
	Holder  Holder    `json:"holder"`
}

// Coverage says how far back the history is complete.
type Coverage struct {
	CompleteSince *time.Time `json:"completeSince" jsonschema:"no matching hold that ended later has been discarded"`
	Cut           bool       `json:"cut" jsonschema:"newer holds have pushed out some that were less than 30 days old"`
}

// NewCoverage returns the coverage of a page of the history. A recorder of format 1 may give none.
func NewCoverage(page *pb.ListHistoryResponse) Coverage {
	return Coverage{moment(page.GetCompleteSince()), page.GetCut()}
}

// LockEvent is one change of one lock.
type LockEvent struct {
	Event    string `json:"event" jsonschema:"queued, granted, releasing, ended, frozen, thawed or value"`
	Revision uint64 `json:"revision"`
	Lock
	Outcome
	Value *string `json:"value,omitempty" jsonschema:"the new value, if both an owner and a name were asked for"`
}

// NewLock returns the view of a row of the lock list.
func NewLock(e *pb.LockEntry) Lock {
	holder := e.GetTerms().GetHolder()
	return Lock{
		Lock:         LockName(e.Lock),
		State:        LockState(e.State),
		Run:          e.Run,
		Token:        e.Token,
		Position:     e.Position,
		Owner:        e.GetLock().GetOwner(),
		Name:         e.GetLock().GetName(),
		Tenant:       e.Tenant,
		Cell:         e.Cell,
		Instance:     e.Instance,
		Job:          e.Job,
		TTLSeconds:   float64(e.TtlMs) / 1000,
		FreeOnExpiry: e.FreeOnExpiry,
		Since:        e.Since.AsTime(),
		Terms:        Terms{modeOf(e), e.Limit, e.Priority, e.Note},
		Until:        moment(e.Until),
		Holder:       Holder{holder.GetUser(), holder.GetHost(), holder.GetPid(), holder.GetPod(), holder.GetLink()},
		Also:         Each(e.Also, LockName),
		Redacted:     e.Redacted,
	}
}

// LockName returns OWNER/NAME.
func LockName(lock *pb.LockName) string { return lock.GetOwner() + "/" + lock.GetName() }

// NewPastHold returns the view of a row of the history.
func NewPastHold(e *pb.LockEvent) PastHold {
	v := NewLock(e.Entry)
	return PastHold{
		v.Lock, v.Run, v.Token, v.Owner, v.Name, v.Tenant, v.Cell, v.Instance, v.Job, v.Terms, outcomeOf(e), v.Since,
		v.Token != 0, v.Holder,
	}
}

// NewLockEvent returns the view of a change.
func NewLockEvent(e *pb.LockEvent) LockEvent {
	return LockEvent{Word(e.Kind, "EVENT_KIND_"), e.Revision, NewLock(e.Entry), outcomeOf(e), e.Value}
}

func outcomeOf(e *pb.LockEvent) Outcome {
	return Outcome{
		WaitedSeconds: float64(e.WaitedUs) / 1e6, HeldSeconds: float64(e.HeldUs) / 1e6, Ending: Word(e.Ending, "ENDING_"),
		ReleasingSeconds: float64(e.ReleasingUs) / 1e6, EndedBy: e.EndedBy, Reason: e.Reason,
	}
}

func modeOf(e *pb.LockEntry) string {
	switch {
	case e.Run == "" && !e.Redacted:
		return ""
	case e.Limit > 0:
		return "counted"
	case e.Shared:
		return "shared"
	}
	return "exclusive"
}

// LockState returns a state as users see it, such as "held", or "" for none.
func LockState(state pb.LockState) string { return Word(state, "LOCK_STATE_") }
