package diskspace

import (
	"os"
	"syscall"
)

// preallocate takes blocks for a file without writing them.
func preallocate(f *os.File, size int64) error { return syscall.Fallocate(int(f.Fd()), 0, 0, size) }
