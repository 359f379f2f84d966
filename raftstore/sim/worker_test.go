//go:debug randseednop=0

package sim

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand" //nolint:depguard // hashicorp/raft draws its time-outs from this package's global source
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// Schedules run in worker processes, each on one thread. A seed then gives much the same run each time, and a panic
// on one of Raft's goroutines still leaves its seed and its trace. A worker reads a seed on each line of its input,
// and writes the trace, and then the result after resultPrefix.

const (
	workerVariable = "VARROA_SIM_WORKER"
	resultPrefix   = "result "
	// hangLimit is in real time. A schedule takes a fraction of a second.
	hangLimit = 2 * time.Minute
)

func serveSchedules(t *testing.T) {
	// Raft's transport allocates 512 KiB for each connection. With a tiny live heap, half of the time would go to
	// returning that memory to the system and faulting it in again.
	ballast := make([]byte, 32<<20)
	defer runtime.KeepAlive(ballast)
	for {
		var seed uint64
		if _, err := fmt.Scanln(&seed); err != nil {
			return
		}
		rand.Seed(int64(seed)) //nolint:staticcheck // the library takes no source of its own
		inBubble(t, func(*testing.T) {
			outcome, _ := json.Marshal(runSchedule(seed, os.Stdout)) // numbers and strings always encode
			fmt.Printf("%s%s\n", resultPrefix, outcome)
		})
	}
}

// inBubble is synctest.Test, but allows goroutines to be left waiting at the end. hashicorp/raft never answers
// some of the futures that are pending when it shuts down, and a store that has failed never closes.
func inBubble(t *testing.T, run func(*testing.T)) {
	finished := false
	defer func() {
		if finished {
			_ = recover()
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		defer func() { finished = true }()
		run(t)
	})
}

type worker struct {
	cmd    *exec.Cmd
	seeds  io.WriteCloser
	output *bufio.Scanner
	errors bytes.Buffer
}

// startWorker runs a test program of this package as a worker.
func startWorker(program string) (w *worker, err error) {
	w = &worker{cmd: exec.Command(program, "-test.run=^TestSchedules$", "-test.timeout=0")}
	w.cmd.Env = append(os.Environ(), workerVariable+"=1", "GOMAXPROCS=1", "GORACE=halt_on_error=1")
	w.cmd.Stderr = &w.errors
	if w.seeds, err = w.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := w.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	w.output = bufio.NewScanner(output)
	return w, w.cmd.Start()
}

// run returns a schedule's result and its trace. After a violation, the worker must not be used again.
func (w *worker) run(seed uint64) (outcome result, trace []string) {
	watchdog := time.AfterFunc(hangLimit, func() { _ = w.cmd.Process.Signal(syscall.SIGQUIT) })
	defer watchdog.Stop()
	_, _ = fmt.Fprintln(w.seeds, seed) // a worker that has died is noticed below
	for w.output.Scan() {
		encoded, last := strings.CutPrefix(w.output.Text(), resultPrefix)
		if last && json.Unmarshal([]byte(encoded), &outcome) == nil {
			return outcome, trace
		}
		trace = append(trace, w.output.Text())
	}
	w.stop()
	return result{Violation: &violation{Property: noCrash, Detail: "the process ended with:\n" + w.errors.String()}}, trace
}

func (w *worker) stop() {
	_ = w.seeds.Close()
	_ = w.cmd.Wait()
}
