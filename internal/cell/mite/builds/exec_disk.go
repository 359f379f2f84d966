package builds

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// keptRuns is how many completed runs keep their folders, and so their logs.
	keptRuns = 200

	// A build is started only with this much room: minFreeBytes, or on a small disk one part in smallDiskParts.
	minFreeBytes, smallDiskParts = 64 << 20, 20
	minFreeFiles                 = 64
)

// shortage is how much room a disk lacks for a build.
type shortage struct{ bytes, files int64 }

func (s shortage) any() bool { return s.bytes > 0 || s.files > 0 }

func (d *execDriver) shortage() (s shortage) {
	var disk syscall.Statfs_t
	statfs := syscall.Statfs
	if d.cfg.statfs != nil {
		statfs = d.cfg.statfs
	}
	if statfs(d.runsDir, &disk) != nil {
		return s // making a build's folder will name the fault
	}
	block := int64(disk.Bsize) //nolint:unconvert // its type differs between systems
	s.bytes = min(minFreeBytes, int64(disk.Blocks)*block/smallDiskParts) - int64(disk.Bavail)*block
	if disk.Files > 0 { // some file systems have no such limit
		s.files = minFreeFiles - int64(min(disk.Ffree, minFreeFiles))
	}
	return s
}

// completedRuns returns the runs that have a folder and need none, oldest first. Run ids sort by age.
func (d *execDriver) completedRuns(ctx context.Context, ifMoreThan int) (ids []string) {
	entries, _ := os.ReadDir(d.runsDir)
	if len(entries) <= ifMoreThan {
		return nil
	}
	// A folder is made after its run's claim, so a later list has each that is still needed.
	open := d.tasks.ids()
	if d.eachOpenRun(ctx, func(run *pb.Run) { open[run.Id] = true }) != nil {
		return nil
	}
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return slices.DeleteFunc(ids, func(id string) bool { return open[id] })
}

// prune deletes the oldest folders of completed runs.
func (d *execDriver) prune(ctx context.Context) {
	ids := d.completedRuns(ctx, keptRuns)
	for _, id := range ids[:max(0, len(ids)-keptRuns)] {
		removeAll(string(d.folder(id)))
	}
}

// makeRoom deletes what completed runs have left, while the disk is short: first workspaces, and then logs, if that
// would be enough. It returns what is still lacking.
func (d *execDriver) makeRoom(ctx context.Context) error {
	if !d.shortage().any() {
		return nil
	}
	ids := d.completedRuns(ctx, 0)
	var logBytes int64
	for _, id := range ids {
		if d.shortage().any() {
			removeAll(d.folder(id).Workspace())
		}
		if log, err := os.Stat(d.folder(id).Log()); err == nil {
			logBytes += log.Size()
		}
	}
	if lacking := d.shortage(); lacking.bytes <= logBytes && lacking.files <= int64(len(ids)) {
		for ; len(ids) > 0 && d.shortage().any(); ids = ids[1:] {
			removeAll(string(d.folder(ids[0])))
		}
	}
	if d.shortage().any() {
		return fmt.Errorf("the disk of %s is nearly full", d.runsDir)
	}
	return nil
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
