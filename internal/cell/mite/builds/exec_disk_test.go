package builds

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// smallDisk makes the state directory seem to be on a disk of 10,000 bytes, so that a build needs 500.
func (f *fixture) smallDisk() {
	const size = 10_000
	f.cfg.statfs = func(_ string, disk *syscall.Statfs_t) error {
		free := int64(size)
		_ = filepath.WalkDir(f.cfg.StateDir, func(path string, _ fs.DirEntry, _ error) error {
			if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
				free -= info.Size()
			}
			return nil
		})
		disk.Bsize, disk.Blocks, disk.Bavail = 1, size, uint64(max(free, 0))
		return nil
	}
}

// occupy writes a file below the state directory, and returns a check that it is still there.
func (f *fixture) occupy(name string, size int) (exists func() bool) {
	f.Helper()
	path := filepath.Join(f.cfg.StateDir, name)
	f.must(os.MkdirAll(filepath.Dir(path), 0o700))
	f.must(os.WriteFile(path, make([]byte, size), 0o600))
	return func() bool { _, err := os.Stat(path); return err == nil }
}

func TestNoRunIsClaimedWithoutRoom(t *testing.T) {
	f := execFixture(t, counted)
	f.smallDisk()
	open := f.trigger("count")
	f.leave(open, "a", &pb.ReportRunRequest{State: interrupted})
	f.occupy("runs/"+open+"/log", 0)
	inUse, log := f.occupy("runs/"+open+"/workspace/file", 100), f.occupy("runs/0/log", 100)
	f.occupy("anothers", 20_000)
	id := f.trigger("count")
	f.start("a")
	f.waitsFor(id, pb.Obstacle_OBSTACLE_NO_DISK)
	if run := f.run(id); run.Cell != "" {
		t.Fatalf("the run was claimed: %v", run)
	}
	f.must(os.Remove(filepath.Join(f.cfg.StateDir, "anothers")))
	if f.ends(id, "SUCCESS", ""); !inUse() || !log() {
		t.Fatalf("the open run has its file: %t; the log is there: %t", inUse(), log())
	}
}

func TestWorkspacesAndThenOldLogsMakeRoom(t *testing.T) {
	f := execFixture(t, counted)
	f.smallDisk()
	older, newer := f.occupy("runs/0/log", 6000), f.occupy("runs/00/log", 3800)
	workspace := f.occupy("runs/00/workspace/file", 100)
	f.start("a")
	if f.ends(f.trigger("count"), "SUCCESS", ""); older() || workspace() || !newer() {
		t.Fatalf("the older log is there: %t; the workspace: %t; the newer log: %t", older(), workspace(), newer())
	}
}
