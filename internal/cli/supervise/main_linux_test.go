package supervise

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// The test binary also plays a holder, its guard, and a command that records signals.
func TestMain(m *testing.M) {
	if IsGuard() {
		awaitFile(os.Getenv("GUARD_AWAITS"))
		os.Exit(Guard(executeWill))
	}
	if name := filepath.Base(os.Args[0]); name != "holder" && name != "probe" {
		// A test run that ignores these, as under nohup, must not pass that on.
		for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
			if signal.Ignored(sig) {
				signal.Notify(make(chan os.Signal, 1), sig)
			}
		}
	}
	testscript.Main(m, map[string]func(){
		"holder": func() { os.Exit(holderMain()) },
		"probe":  probeMain,
	})
}

const (
	testMargin   = time.Second
	statusNoLock = 125
)

// fileLease is renewed until the file "cut" appears, and lost at once when "revoked" does.
type fileLease struct {
	ctx   context.Context
	until atomic.Pointer[time.Time]
}

func (l *fileLease) Context() context.Context { return l.ctx }
func (l *fileLease) ValidUntil() time.Time    { return *l.until.Load() }

func newFileLease(ttl time.Duration) *fileLease {
	ctx, lose := context.WithCancel(context.Background())
	l := &fileLease{ctx: ctx}
	l.until.Store(new(time.Now().Add(ttl)))
	go func() {
		defer lose()
		for !exists("revoked") && time.Until(l.ValidUntil()) > 2*testMargin {
			if !exists("cut") {
				l.until.Store(new(time.Now().Add(ttl)))
			}
			time.Sleep(20 * time.Millisecond)
		}
	}()
	return l
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// awaitFile holds this process up, if there is a name, and says so in the file "awaiting".
func awaitFile(name string) {
	if name == "" {
		return
	}
	appendLine("awaiting", name)
	for !exists(name) {
		time.Sleep(5 * time.Millisecond)
	}
}

// executeWill adds the will to the file "executed", with the number of processes that the guard still has below it.
func executeWill(will []byte, survivors bool) {
	appendLine("executed", fmt.Sprintf("%s, %d left, survivors: %t", will, len(new(tree).members()), survivors))
}

func durationFromEnv(name string, fallback time.Duration) time.Duration {
	if d, err := time.ParseDuration(os.Getenv(name)); err == nil {
		return d
	}
	return fallback
}

// holderMain runs its arguments under a fileLease, and adds remarks and errors to the file "notes".
func holderMain() int {
	note := func(text string) { appendLine("notes", text) }
	_, signals := Catch(context.Background(), note)
	defer signals.Stop()
	lease := newFileLease(durationFromEnv("TTL", time.Hour))
	path, err := Find(os.Args[1])
	status := 0
	if err == nil {
		cmd := Command{Path: path, Args: os.Args[1:], Env: os.Environ(), Grace: durationFromEnv("GRACE", time.Hour), Margin: testMargin}
		cmd.KeepBackground = os.Getenv("KEEP") != ""
		cmd.Will = []byte(os.Getenv("WILL"))
		status, err = Run(lease, cmd, signals)
		awaitFile(os.Getenv("HOLDER_AWAITS"))
	}
	if err == nil {
		return status
	}
	note(fmt.Sprintf("%v; lease valid: %t", err, time.Now().Before(lease.ValidUntil())))
	if unstarted, ok := errors.AsType[*StartError](err); ok {
		return unstarted.Status()
	}
	return statusNoLock
}

// probeMain adds the name of each signal to the file "signals", and exits after SIGUSR2.
func probeMain() {
	caught := make(chan os.Signal, 16)
	signal.Notify(caught, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH)
	appendLine("probe.pid", fmt.Sprint(os.Getpid()))
	for sig := range caught {
		if sig == syscall.SIGUSR2 {
			return
		}
		appendLine("signals", unix.SignalName(number(sig)))
	}
}

func appendLine(path, line string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		panic(err)
	}
	defer file.Close()
	fmt.Fprintln(file, line)
}
