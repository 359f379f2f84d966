package fence

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// maxNamed bounds the processes that one message names.
const maxNamed = 6

// describeLockers says, for people, which processes keep a file locked. Only Linux tells, and only of the caller's
// own user and container.
func describeLockers(file *os.File) string {
	var names []string
	own, _ := file.Stat()
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid := entry.Name(); strings.Trim(pid, "0123456789") == "" && locksFile("/proc/"+pid, own) {
			names = append(names, describeProcess(pid))
		}
	}
	switch {
	case len(names) == 0:
		return "a process that this one cannot see (as root, run fuser on " + file.Name() + ")"
	case len(names) > maxNamed:
		names = append(names[:maxNamed], fmt.Sprintf("and %d more", len(names)-maxNamed))
	}
	return strings.Join(names, ", ")
}

// locksFile reports whether a process has a lock on the file. A waiter has it open too, but not locked.
func locksFile(process string, file os.FileInfo) bool {
	descriptors, _ := os.ReadDir(process + "/fd")
	for _, fd := range descriptors {
		link := process + "/fd/" + fd.Name()
		// By name first, because the stat of another file could hang on a dead network share.
		if target, _ := os.Readlink(link); file == nil || filepath.Base(target) != file.Name() {
			continue
		}
		open, err := os.Stat(link)
		details, _ := os.ReadFile(process + "/fdinfo/" + fd.Name())
		if err == nil && os.SameFile(open, file) && bytes.Contains(details, []byte("\nlock:")) {
			return true
		}
	}
	return false
}

// describeProcess leaves the arguments out, which may hold secrets.
func describeProcess(pid string) string {
	line, _ := os.ReadFile("/proc/" + pid + "/cmdline")
	program, _, _ := strings.Cut(string(line), "\x00")
	text := fmt.Sprintf("pid %s %.32q", pid, filepath.Base(program))
	if status, _ := os.ReadFile("/proc/" + pid + "/status"); bytes.Contains(status, []byte("\nState:\tT")) {
		text += " (suspended)"
	}
	return text
}
