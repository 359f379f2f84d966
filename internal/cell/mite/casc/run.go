package casc

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/internal/object/jenkinsrbac"
	"github.com/varroa-fleet/recorder/internal/pace"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// A failed write or reload is tried again after firstPause, and then ever more slowly.
	firstPause, lastPause = time.Second, 30 * time.Second
	// jcascLimit is the size of file past which JCasC, by default, refuses to load.
	jcascLimit = 3 << 20
)

// Source is Cell.Config.
type Source func() (*pb.GetCellResponse, <-chan struct{})

// Run keeps the files current until ctx ends, and has Jenkins reload them after a change or a drift.
// It writes nothing before the recorder has answered, and returns at once if cfg has no File.
func Run(ctx context.Context, cfg Config, latest Source, logger *slog.Logger, j Jenkins) {
	if cfg.File == "" {
		return
	}
	if err := cfg.Validate(); err != nil {
		logger.Error("the roles of Jenkins are not managed", "error", err)
		return
	}
	// A reload can take minutes, and must not hold up the next write.
	reloads := newReloader(cfg.File, j, logger)
	var reloading sync.WaitGroup
	defer reloading.Wait()
	if cfg.JenkinsURL != "" {
		reloading.Go(func() { reloads.run(ctx) })
	}

	k := keeper{files: files{own: cfg.File}, miteUser: cfg.MiteUser, buildUser: cfg.BuildUser, logger: logger}
	periodic := time.NewTicker(cfg.Interval)
	defer periodic.Stop()
	// Both stay set until an update has worked, since half of one must not be loaded.
	filesChanged, checkDue := false, true
	failures := newRetrier()
	for ctx.Err() == nil {
		config, changed := latest()
		var retry <-chan time.Time
		if config != nil {
			wrote, err := k.write(config)
			filesChanged = filesChanged || wrote
			retry = failures.after(err, logger, "cannot write the roles of Jenkins")
			if err == nil && (filesChanged || checkDue) {
				reloads.check(filesChanged)
				filesChanged, checkDue = false, false
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-retry:
		case <-periodic.C:
			checkDue = true
		}
	}
}

// retrier paces and logs the failures of one task.
type retrier struct {
	backoff pace.Backoff
	problem string
}

func newRetrier() retrier { return retrier{backoff: pace.Backoff{First: firstPause, Max: lastPause}} }

// after returns when to try again, which is never after a success. A lasting failure is logged once.
func (r *retrier) after(err error, logger *slog.Logger, message string) <-chan time.Time {
	if err == nil {
		if r.problem != "" {
			logger.Info("recovered", "from", message)
		}
		*r = newRetrier()
		return nil
	}
	if err.Error() != r.problem {
		logger.Error(message, "error", err)
	}
	r.problem = err.Error()
	return time.After(r.backoff.Next())
}

// keeper turns a cell's configuration into files.
type keeper struct {
	files               files
	miteUser, buildUser string
	logger              *slog.Logger
	warned              []string
}

// write reports whether a file changed.
func (k *keeper) write(config *pb.GetCellResponse) (bool, error) {
	policy := jenkinsrbac.New(config.GetPlacement(), config.GetAccess(), k.miteUser)
	if k.buildUser != "" {
		policy.ConfineBuilds(k.buildUser)
	}
	warnings := slices.Sorted(slices.Values(policy.Warnings()))
	for _, warning := range warnings {
		if _, known := slices.BinarySearch(k.warned, warning); !known {
			k.logger.Warn("a role or a binding does not do what it says", "problem", warning)
		}
	}
	k.warned = warnings

	rendered := policy.Config()
	if err := checkAdministrator(rendered, config.GetPlacement().GetName(), k.miteUser); err != nil {
		return false, err
	}
	roles := rendered.YAML()
	wasShallow := k.files.shallow
	paths, err := k.files.update(roles)
	if why := k.files.shallow; why != "" && why != wasShallow {
		k.logger.Warn("strategies in the subdirectories beside --casc-file are left as they are", "reason", why)
	}
	if len(paths) > 0 {
		k.logger.Info("wrote the roles of Jenkins", "files", paths, "version", config.GetVersion())
		if len(roles) > jcascLimit {
			k.logger.Warn("the roles pass 3 MiB; raise CASC_YAML_CODE_POINT_LIMIT in Jenkins", "bytes", len(roles))
		}
	}
	return len(paths) > 0, err
}
