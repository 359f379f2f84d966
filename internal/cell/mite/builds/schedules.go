package builds

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/jobfile"
	"github.com/varroa-fleet/recorder/internal/notify"
	"github.com/varroa-fleet/recorder/internal/pace"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// In units of Config.Poll: how often the triggers are exported, and the file read, though nothing
// seems to have changed.
const exportEvery, rereadEvery = 120, 30

// itemsFile is the last sound content of the items file.
type itemsFile struct {
	path    string
	trouble complaint
	jobs    atomic.Pointer[jobfile.Jobs]
	changed notify.Signal
}

func newItemsFile(path string, log *slog.Logger) *itemsFile {
	f := &itemsFile{path: path, trouble: complaint{log: log, message: "cannot use the items file; the last sound one stays in force"}}
	if path == "" {
		f.jobs.Store(&jobfile.Jobs{})
	}
	return f
}

func (f *itemsFile) watch(ctx context.Context, poll time.Duration) {
	var previous, used os.FileInfo
	var content []byte
	for round := 0; f.path != "" && ctx.Err() == nil; round++ {
		info, err := os.Stat(f.path)
		// Half of a file can be sound YAML, so one that is still changing is left for the next round.
		settled := round == 0 || sameFile(info, previous)
		due := round%rereadEvery == 0 || !sameFile(info, used)
		if err == nil && settled && due {
			used = info
			content = f.load(ctx, info, content)
		}
		if previous = info; err != nil {
			f.trouble.note(ctx, err)
		}
		pace.Sleep(ctx, poll)
	}
}

// load returns the content that is in force afterwards.
func (f *itemsFile) load(ctx context.Context, before os.FileInfo, old []byte) []byte {
	data, err := jobfile.Read(f.path)
	if after, _ := os.Stat(f.path); !sameFile(before, after) {
		return old
	}
	var jobs jobfile.Jobs
	if err == nil && (old == nil || !bytes.Equal(data, old)) {
		jobs, err = jobfile.Parse(f.path, data)
	}
	if f.trouble.note(ctx, err); jobs == nil {
		return old
	}
	f.jobs.Store(&jobs)
	f.changed.Notify()
	return data
}

func sameFile(a, b os.FileInfo) bool {
	return a != nil && b != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// export keeps the recorder's copy of the cell's upstream triggers current.
func (r *Runner) export(ctx context.Context) {
	trouble := complaint{log: r.log, message: "cannot export the upstream triggers"}
	strays := complaint{log: r.log, message: "an upstream trigger is left out"}
	for ctx.Err() == nil {
		edited := r.items.changed.Next()
		config, placed := r.cell.Config()
		pause := exportEvery * r.cfg.Poll
		if jobs := r.items.jobs.Load(); jobs != nil && config != nil {
			triggers, stray := r.triggersOf(*jobs)
			strays.note(ctx, asError(stray))
			_, refused := call(ctx, r.cell.Recorder.ExportSchedules, &pb.ExportSchedulesRequest{Caller: r.cell.Caller("", ""), Key: r.cell.NewKey(), Triggers: triggers})
			if trouble.note(ctx, asError(refused)); passing(refused) {
				pause = r.cfg.Poll
			}
		}
		select {
		case <-edited:
		case <-placed:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// triggersOf also says why the first job that has no tenant here has none.
func (r *Runner) triggersOf(jobs jobfile.Jobs) (triggers []*pb.UpstreamTrigger, stray *pb.Refusal) {
	for _, fullName := range slices.Sorted(maps.Keys(jobs)) {
		u := jobs[fullName].Upstream
		if u == nil {
			continue
		}
		if tenant, job, refused := r.cell.Resolve(fullName); refused == nil {
			triggers = append(triggers, &pb.UpstreamTrigger{Tenant: tenant, Job: job, UpstreamTenant: u.Tenant, UpstreamJob: u.Job, Result: u.Result})
		} else if stray == nil {
			stray = refused
		}
	}
	return triggers, stray
}
