package fence

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"syscall"
)

// openMark is the offset of the file of an open pass. Processes that inherited the file share its
// offset, so they can tell an open pass from one that was closed long ago.
const openMark = 1

// tryLock reports whether it got the lock.
func tryLock(file *os.File, how int) (bool, error) {
	switch err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB); {
	case errors.Is(err, syscall.EWOULDBLOCK):
		return false, nil
	case err != nil:
		return false, &fs.PathError{Op: "flock", Path: file.Name(), Err: err}
	}
	return true, nil
}

func unlock(file *os.File) error {
	_, err := tryLock(file, syscall.LOCK_UN)
	return err
}

// inheritedPass reports whether this process was started with an open pass on the same fence. A
// miss only turns an error into a wait.
func inheritedPass(work *os.File) bool {
	var want, got syscall.Stat_t
	if syscall.Fstat(int(work.Fd()), &want) != nil {
		return false
	}
	open, _ := os.ReadDir("/dev/fd")
	for _, descriptor := range open {
		fd, err := strconv.Atoi(descriptor.Name())
		if err != nil || syscall.Fstat(fd, &got) != nil || got.Dev != want.Dev || got.Ino != want.Ino {
			continue
		}
		// The passes of this process's own goroutines are closed on exec.
		flags, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_GETFD, 0)
		if errno != 0 || flags&syscall.FD_CLOEXEC != 0 {
			continue
		}
		if offset, err := syscall.Seek(fd, 0, io.SeekCurrent); err == nil && offset == openMark {
			return true
		}
	}
	return false
}
