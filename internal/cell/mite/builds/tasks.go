package builds

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/varroa-fleet/recorder/internal/cell/mite/cell"
	"github.com/varroa-fleet/recorder/internal/notify"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// maxTasks bounds the runs that a mite follows, those that Jenkins started included.
const maxTasks = 20_000

// task is this mite's work on one run. A run has at most one at a time.
type task struct {
	id, tenant, fullName string
	// run is the recorder's latest word.
	run atomic.Pointer[pb.Run]
	// claim is the key that may win the run. It is nil for a run that the cell had already.
	claim *pb.RequestKey
	// unwanted, if set, is why the run is claimed only in order to fail it.
	unwanted *pb.Refusal
	// launched is closed when the task no longer stands in the way of its job's next run.
	launched chan struct{}
	launch   func()
	// cancelled is closed once the run is known to be cancelled.
	cancelled chan struct{}
	cancel    func()
	waits     waits

	jenkinsState
}

func newTask(run *pb.Run, claim *pb.RequestKey) *task {
	t := &task{id: run.Id, tenant: run.Tenant, fullName: cell.FullName(run.Tenant, run.Job), claim: claim, launched: make(chan struct{})}
	t.launch = sync.OnceFunc(func() { close(t.launched) })
	t.cancelled = make(chan struct{})
	t.cancel = sync.OnceFunc(func() { close(t.cancelled) })
	t.run.Store(run)
	t.note(run)
	t.ref.Store(parseRef(run.Ref))
	return t
}

func (t *task) state() pb.RunState { return t.run.Load().State }

// note keeps an answer of the recorder, unless a later one has overtaken it.
func (t *task) note(run *pb.Run) {
	if run.Cancellation != nil {
		t.cancel()
	}
	for old := t.run.Load(); old.State <= run.State && !t.run.CompareAndSwap(old, run); {
		old = t.run.Load()
	}
}

// tasks holds the tasks that are under way, and gives each a goroutine.
type tasks struct {
	mu      sync.Mutex
	byID    map[string]*task
	byJob   map[string][]*task
	waiting []*task
	changed notify.Signal
}

func newTasks() *tasks { return &tasks{byID: map[string]*task{}, byJob: map[string][]*task{}} }

// add reports false if the run has a task already, or there is no room.
func (ts *tasks) add(t *task) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byID[t.id] != nil || len(ts.byID) >= maxTasks {
		return false
	}
	ts.byID[t.id], ts.byJob[t.fullName], ts.waiting = t, append(ts.byJob[t.fullName], t), append(ts.waiting, t)
	ts.changed.Notify()
	return true
}

func (ts *tasks) remove(t *task) {
	t.launch()
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.byID, t.id)
	ts.byJob[t.fullName] = slices.DeleteFunc(ts.byJob[t.fullName], func(other *task) bool { return other == t })
	if len(ts.byJob[t.fullName]) == 0 {
		delete(ts.byJob, t.fullName)
	}
	ts.changed.Notify()
}

// serve follows each task that is added, and returns when ctx and all of them have ended.
func (ts *tasks) serve(ctx context.Context, follow func(context.Context, *task)) {
	var following sync.WaitGroup
	defer following.Wait()
	for ctx.Err() == nil {
		changed := ts.changed.Next()
		ts.mu.Lock()
		for _, t := range ts.waiting {
			following.Go(func() {
				defer ts.remove(t)
				follow(ctx, t)
			})
		}
		ts.waiting = nil
		ts.mu.Unlock()
		await(ctx, changed)
	}
}

func (ts *tasks) get(id string) *task {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.byID[id]
}

// ofJob returns a job's tasks, oldest first.
func (ts *tasks) ofJob(fullName string) []*task {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return slices.Clone(ts.byJob[fullName])
}

func (ts *tasks) ids() map[string]bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ids := make(map[string]bool, len(ts.byID))
	for id := range ts.byID {
		ids[id] = true
	}
	return ids
}

func (ts *tasks) all() []*task {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return slices.Collect(maps.Values(ts.byID))
}

// await reports false if ctx ends before the channel is closed.
func await(ctx context.Context, closed <-chan struct{}) bool {
	select {
	case <-closed:
		return true
	case <-ctx.Done():
		return false
	}
}
