package builds

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// maxWaits bounds the waits that are kept for one build.
const maxWaits = 1000

// WaitKind says what a Wait is about.
type WaitKind int

// The kinds of wait.
const (
	// ForRun is a wait for the end of a run.
	ForRun WaitKind = iota
	// ForLock is a wait in a lock's queue.
	ForLock
	// NotForRun is the word that the build has triggered a run, and goes on without it.
	NotForRun
)

// Wait is what a build has told its mite that it waits for.
type Wait struct {
	Kind WaitKind
	// ID is a run's id, or a lock request's.
	ID string
}

// NoteWait records a wait of a run's build, for as long as it may be believed without a repeat. 0 ends it.
func (r *Runner) NoteWait(run string, w Wait, lasts time.Duration) {
	if t := r.tasks.get(run); t != nil && t.waits.note(w, lasts) {
		r.tasks.changed.Notify()
	}
}

// waits is what one build waits for. A build that stops waiting need not say so, so each wait has an end.
type waits struct {
	mu    sync.Mutex
	until map[Wait]time.Time
	// children are the open runs that the build has triggered, where that is all that the mite can see of a wait.
	children []string
}

// note reports whether the wait is new.
func (ws *waits) note(w Wait, lasts time.Duration) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.expire()
	_, known := ws.until[w]
	switch {
	case lasts == 0:
		delete(ws.until, w)
		return false
	case !known && len(ws.until) >= maxWaits:
		return false
	case ws.until == nil:
		ws.until = map[Wait]time.Time{}
	}
	ws.until[w] = time.Now().Add(lasts)
	return !known
}

func (ws *waits) expire() {
	now := time.Now()
	maps.DeleteFunc(ws.until, func(_ Wait, until time.Time) bool { return until.Before(now) })
}

// setChildren takes the build to wait for those of its open children about which it has said nothing. It reports
// whether that changes anything.
func (ws *waits) setChildren(open []string) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.expire()
	before := ws.children
	ws.children = slices.DeleteFunc(open, func(id string) bool {
		_, told := ws.until[Wait{ForRun, id}]
		_, detached := ws.until[Wait{NotForRun, id}]
		return told || detached
	})
	return !slices.Equal(before, ws.children)
}

func (ws *waits) hasChildren() bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return len(ws.children) > 0
}

// current returns the runs that the build waits for, and whether it waits for a lock.
func (ws *waits) current() (runs []string, forLock bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.expire()
	runs = slices.Clone(ws.children)
	for w := range ws.until {
		if w.Kind == ForRun {
			runs = append(runs, w.ID)
		}
		forLock = forLock || w.Kind == ForLock
	}
	return runs, forLock
}
