package builds

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/object/glob"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// keptRuns is how many completed runs keep their folders, and so their logs.
const keptRuns = 200

// collect finds the regular files of a workspace that match a glob. It follows no link.
func collect(workspace string, globs []string) (files, error) {
	f := files{open: func(path string) (io.ReadCloser, error) { return os.OpenInRoot(workspace, path) }}
	if len(globs) == 0 {
		return f, nil
	}
	var problem error
	_ = filepath.WalkDir(workspace, func(path string, entry fs.DirEntry, err error) error {
		name, _ := filepath.Rel(workspace, path)
		switch {
		case err != nil:
			problem = fmt.Errorf("cannot look for artifacts: %w", err)
		case len(f.paths) > limits.Artifacts:
			return fs.SkipAll
		case entry.Type().IsRegular() && slices.ContainsFunc(globs, func(g string) bool { return glob.Match(g, name) }):
			f.paths = append(f.paths, name)
		}
		return nil
	})
	return f, problem
}

// prune deletes the oldest folders of completed runs. Run ids sort by age.
func (d *execDriver) prune(ctx context.Context) {
	entries, _ := os.ReadDir(d.runsDir)
	if len(entries) <= keptRuns {
		return
	}
	// A folder is made after its run's claim, so a later list has each that is still needed.
	open := d.tasks.ids()
	if d.eachOpenRun(ctx, func(run *pb.Run) { open[run.Id] = true }) != nil {
		return
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return open[e.Name()] })
	for _, entry := range entries[:max(0, len(entries)-keptRuns)] {
		removeAll(filepath.Join(d.runsDir, entry.Name()))
	}
}

// removeAll also removes what a build has made read-only, as Go's module cache is. What it cannot
// remove is tried again when the run's folder is pruned.
func removeAll(dir string) {
	if os.RemoveAll(dir) == nil {
		return
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}
