//go:build linux

package shim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// bench makes the calls that the standard library would make through a Machine.
type bench struct {
	*Machine
	t *testing.T
}

func newBench(t *testing.T) bench {
	b := bench{&Machine{}, t}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	b.check(err)
	b.dir = Dir(dir)
	b.panel, err = b.dir.OpenPanel()
	b.check(err)
	return b
}

func (b bench) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b bench) path(name string) string { return filepath.Join(b.dir.Data(), name) }

func (b bench) create(name string) (f *os.File) {
	b.check(b.Disk(Call{Op: Create, FD: -1, Path: b.path(name)}, func() (err error) { f, err = os.Create(b.path(name)); return err }))
	b.t.Cleanup(func() { _ = f.Close() })
	return f
}

func (b bench) write(f *os.File, offset int64, text string) error {
	return b.Disk(Call{Op: Write, FD: int(f.Fd()), Offset: offset, Length: int64(len(text))}, func() error {
		_, err := f.WriteAt([]byte(text), offset)
		return err
	})
}

func (b bench) sync(name string) {
	f, err := os.Open(b.path(name))
	b.check(err)
	b.check(b.Disk(Call{Op: Sync, FD: int(f.Fd())}, func() error { return nil }))
	b.check(f.Close())
}

func (b bench) synced(name, text string) *os.File {
	f := b.create(name)
	b.check(b.write(f, 0, text))
	b.sync(name)
	return f
}

func (b bench) rename(from, to string) {
	b.check(b.Disk(Call{Op: Rename, FD: -1, Path: b.path(from), Target: b.path(to)}, func() error { return os.Rename(b.path(from), b.path(to)) }))
}

func (b bench) afterPowerLoss(seed uint64, torn bool) map[string]string {
	_, err := b.dir.LosePower(rand.New(rand.NewPCG(seed, 0)), torn)
	b.check(err)
	entries, err := os.ReadDir(b.dir.Data())
	b.check(err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(b.path(entry.Name()))
		b.check(err)
		files[entry.Name()] = string(data)
	}
	return files
}

func TestAPowerLossKeepsExactlyWhatWasSynced(t *testing.T) {
	for name, c := range map[string]struct {
		do   func(b bench, a *os.File)
		want string
	}{
		"overwrites and an append": {func(b bench, a *os.File) { b.check(errors.Join(b.write(a, 1, "XXXX"), b.write(a, 0, "YY"))) }, "map[a:old]"},
		"a synced write":           {func(b bench, a *os.File) { b.check(b.write(a, 0, "newer")); b.sync("a") }, "map[a:newer]"},
		"the sync of another file": {func(b bench, a *os.File) { b.check(b.write(a, 0, "new")); b.synced("b", "b") }, "map[a:old b:b]"},
		"a new file":               {func(b bench, _ *os.File) { b.check(b.write(b.create("b"), 0, "b")) }, "map[a:old]"},
		"a rename":                 {func(b bench, _ *os.File) { b.synced("b", "new"); b.rename("b", "a") }, "map[a:old b:new]"},
		"a synced rename":          {func(b bench, _ *os.File) { b.synced("b", "new"); b.rename("b", "a"); b.sync(".") }, "map[a:new]"},
		"a synced rename of unsynced content": {func(b bench, _ *os.File) {
			b.check(b.write(b.create("b"), 0, "new"))
			b.rename("b", "a")
			b.sync(".")
		}, "map[a:]"},
		"a truncation": {func(b bench, a *os.File) {
			b.check(b.Disk(Call{Op: Truncate, FD: int(a.Fd()), Offset: 1}, func() error { return a.Truncate(1) }))
		}, "map[a:old]"},
		"a kill in mid-record, and a restart": {func(b bench, a *os.File) {
			b.check(errors.Join(b.write(a, 0, "X"), b.write(a, 1, "l")))
			info, err := a.Stat()
			b.check(err)
			b.check(os.Truncate(b.dir.journalOf(inodeOf(info)), 2*undoHeader))
			b.check(errors.Join(b.dir.Tidy(), b.write(a, 2, "Z")))
		}, "map[a:old]"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			c.do(b, b.synced("a", "old"))
			if got := fmt.Sprint(b.afterPowerLoss(1, false)); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestATornWriteMixesWholeSectors(t *testing.T) {
	b := newBench(t)
	f := b.synced("a", strings.Repeat("0", 64*sector))
	b.check(errors.Join(b.write(f, 0, strings.Repeat("1", 64*sector)), b.write(f, 0, strings.Repeat("2", 64*sector))))
	got := b.afterPowerLoss(1, true)["a"]
	if len(got) != 64*sector {
		t.Fatalf("the file has %d bytes", len(got))
	}
	seen := map[byte]bool{}
	for ; got != ""; got = got[sector:] {
		if seen[got[0]] = true; strings.Count(got[:sector], got[:1]) != sector {
			t.Fatalf("a sector is torn within itself: %s", got[:sector])
		}
	}
	if len(seen) != 3 {
		t.Errorf("the sectors are of %d ages, want 3", len(seen))
	}
}

func TestAFullDiskRefusesOnlyGrowthUntilRoomIsMade(t *testing.T) {
	b := newBench(t)
	f := b.synced("a", "old")
	b.synced("reserve", "room")
	b.panel.Capacity.Store(b.dir.Usage())
	b.check(b.write(f, 0, "new"))
	if err := b.write(f, 3, "er"); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("an append gave %v", err)
	}
	b.check(os.Remove(b.path("reserve")))
	b.check(b.write(f, 3, "er"))
}
