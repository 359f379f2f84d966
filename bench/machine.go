package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/varroa-fleet/recorder/internal/cli/load"
)

type machine struct {
	CPU        string  `json:"cpu"`
	Cores      int     `json:"cores"`
	MemoryGiB  float64 `json:"memory_gib"`
	Kernel     string  `json:"kernel"`
	Go         string  `json:"go"`
	Filesystem string  `json:"filesystem"`
	Fsync      float64 `json:"fsync_ms"`
}

func (m machine) String() string {
	return fmt.Sprintf("%d cores of %s, %.0f GiB, Linux %s, %s with a median fsync of %s ms, %s",
		m.Cores, m.CPU, m.MemoryGiB, m.Kernel, m.Filesystem, figure(m.Fsync), m.Go)
}

func describeMachine(dir string) (machine, error) {
	var names unix.Utsname
	var info unix.Sysinfo_t
	cpus, cpuErr := os.ReadFile("/proc/cpuinfo")
	filesystem, mountErr := filesystemOf(dir)
	fsync, syncErr := timeFsync(dir)
	if err := errors.Join(cpuErr, mountErr, syncErr, unix.Uname(&names), unix.Sysinfo(&info)); err != nil {
		return machine{}, fmt.Errorf("describe the machine: %w", err)
	}
	if filesystem == "tmpfs" {
		progress("warning: %s is in memory, where fsync does nothing; choose a disk with -dir", dir)
	}
	_, model, _ := strings.Cut(string(cpus), "model name")
	model, _, _ = strings.Cut(model, "\n")
	return machine{
		CPU: cmp.Or(strings.Trim(model, " \t:"), runtime.GOARCH), Cores: runtime.NumCPU(),
		MemoryGiB: float64(info.Totalram) * float64(info.Unit) / (1 << 30),
		Kernel:    unix.ByteSliceToString(names.Release[:]), Go: runtime.Version(), Filesystem: filesystem, Fsync: fsync,
	}, nil
}

func filesystemOf(dir string) (kind string, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return "", err
	}
	mounts, err := os.ReadFile("/proc/mounts")
	longest := 0
	for line := range strings.Lines(string(mounts)) {
		if f := strings.Fields(line); len(f) > 2 && len(f[1]) >= longest && strings.HasPrefix(dir+"/", strings.TrimSuffix(f[1], "/")+"/") {
			kind, longest = f[2], len(f[1])
		}
	}
	return kind, err
}

// timeFsync returns the median milliseconds of a synced append of one page.
func timeFsync(dir string) (float64, error) {
	file, err := os.CreateTemp(dir, "fsync-")
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	times, page := make([]float64, 51), make([]byte, 4096)
	for i := range times {
		began := time.Now()
		_, err := file.Write(page)
		if err := errors.Join(err, file.Sync()); err != nil {
			return 0, err
		}
		times[i] = load.Milliseconds(time.Since(began))
	}
	return spreadOf(times).Median, nil
}
