package diskspace

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// The limit moves instead of the free space, so that the test fills no disk.
func TestTheReserveIsGivenUpWhileTheDiskIsShort(t *testing.T) {
	const little = 1 << 20
	var log bytes.Buffer
	g := New(t.TempDir(), little, slog.New(slog.NewTextHandler(&log, nil)))
	reserve := filepath.Join(g.dir, reserveFile)
	expectRoom := func() {
		t.Helper()
		g.minFree = little
		g.Check()
		var file syscall.Stat_t
		if err := syscall.Stat(reserve, &file); err != nil || file.Size != little/4 || file.Blocks == 0 {
			t.Errorf("the reserve has %d bytes in %d blocks: %v", file.Size, file.Blocks, err)
		}
		if g.Problem() != "" || !g.Fits(little) || g.Fits(1<<62) {
			t.Errorf("with room: problem %q; a small file fits: %t; a huge one: %t", g.Problem(), g.Fits(little), g.Fits(1<<62))
		}
	}
	expectRoom()

	g.minFree = 1 << 62
	g.Check()
	g.Check()
	if _, err := os.Stat(reserve); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the reserve is still there: %v", err)
	}
	if !strings.Contains(g.Problem(), "--min-free-disk") || g.Fits(1) {
		t.Errorf("when short: problem %q; a byte fits: %t", g.Problem(), g.Fits(1))
	}

	expectRoom()
	if strings.Count(log.String(), "short of disk") != 1 || strings.Count(log.String(), "room again") != 1 {
		t.Errorf("want each change logged once:\n%s", &log)
	}
}

func TestAMissingDirectoryIsLeftAlone(t *testing.T) {
	g := New(filepath.Join(t.TempDir(), "later"), 1<<62, slog.New(slog.DiscardHandler))
	g.Check()
	if _, err := os.Stat(g.dir); !errors.Is(err, os.ErrNotExist) || g.Problem() != "" {
		t.Errorf("stat: %v; problem %q", err, g.Problem())
	}
}
