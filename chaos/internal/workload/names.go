package workload

import (
	"strconv"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// names maps the history's numbers to the recorder's names and back. It is a prefix that differs
// from run to run, so that the cluster need not be empty.
type names string

func newNames() names { return names("w" + strconv.FormatInt(time.Now().UnixMilli(), 36) + "-") }

func (n names) numbered(kind string, i int) string { return string(n) + kind + strconv.Itoa(i) }

// number undoes numbered. It returns 0 for any other name.
func (n names) number(kind, name string) int {
	digits, ok := strings.CutPrefix(name, string(n)+kind)
	i, err := strconv.Atoi(digits)
	if !ok || err != nil {
		return 0
	}
	return i
}

func (n names) tenant(i int) string { return n.numbered("tenant", i) }
func (n names) run(i int) string    { return n.numbered("run", i) }
func (n names) cell() string        { return string(n) + "cell" }

// slider is the tenant whose exports the probes ask for.
func (n names) slider() string { return string(n) + "slider" }

// lock returns a lock's owner and name. The gated lock has an owner of its own, so that a late
// change of its export cannot touch another group.
func (n names) lock(group int, l history.Lock) (owner, name string) {
	owner = n.tenant((group + int(l)) % tenants)
	if l == history.Gated {
		owner = n.numbered("gate", group)
	}
	return owner, n.numbered("lock", group*10+int(l))
}

// election returns the owner and the name of an election's lock.
func (n names) election(i int) (owner, name string) {
	return n.tenant(i % tenants), n.numbered("election", i)
}

// place undoes lock. The group is 0 for another program's lock.
func (n names) place(name string) (group int, l history.Lock) {
	i := n.number("lock", name)
	return i / 10, history.Lock(i % 10)
}

// team returns a Team that exports the given locks to all the tenants.
func (n names) team(name string, locks ...string) *pb.Object {
	spec := &pb.TeamSpec{Namespaces: []string{name}}
	if len(locks) > 0 {
		export := &pb.Export{Locks: locks}
		for t := range tenants {
			export.Callers = append(export.Callers, n.tenant(t))
		}
		spec.Exports = []*pb.Export{export}
	}
	return &pb.Object{Name: name, Spec: &pb.Object_Team{Team: spec}}
}

// An acquire's note is its ID, which ties the recorder's rows and events to the call.
func note(id history.ID) string { return strconv.Itoa(int(id)) }

// idOf undoes note. It returns 0 for an empty text, and -1 for one that no call has written.
func idOf(text string) history.ID {
	id, err := strconv.Atoi(text)
	if err != nil && text != "" {
		return -1
	}
	return history.ID(id)
}

// claimOf returns 0 for a freeze, whose note is its reason.
func claimOf(entry *pb.LockEntry) history.ID { return max(idOf(entry.GetNote()), 0) }

var changes = map[pb.LockState]history.Change{
	pb.LockState_LOCK_STATE_HELD:      history.Granted,
	pb.LockState_LOCK_STATE_WAITING:   history.Queued,
	pb.LockState_LOCK_STATE_RELEASING: history.Releasing,
	pb.LockState_LOCK_STATE_FROZEN:    history.Frozen,
}

func rowOf(entry *pb.LockEntry) history.Row {
	return history.Row{State: changes[entry.State], Claim: claimOf(entry), Token: entry.Token}
}

func (n names) event(e *pb.LockEvent, seen history.Time) history.Event {
	event := history.Event{
		Revision:  e.Revision,
		Change:    history.Change(strings.TrimPrefix(e.Kind.String(), "EVENT_KIND_")),
		Claim:     claimOf(e.Entry),
		Election:  n.number("election", e.Entry.GetLock().GetName()),
		Token:     e.Entry.GetToken(),
		Seen:      seen,
		PoolEvent: n.poolEvent(e),
	}
	event.Group, event.Lock = n.place(e.Entry.GetLock().GetName())
	if e.Kind == pb.EventKind_EVENT_KIND_ENDED {
		event.Ending = history.Ending(strings.TrimPrefix(e.Ending.String(), "ENDING_"))
	}
	return event
}
