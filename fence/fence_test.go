package fence

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"
)

const climberVariable = "FENCE_TEST_CLIMB"

func TestMain(m *testing.M) {
	if path := os.Getenv(climberVariable); path != "" {
		fmt.Fprintln(os.Stderr, climb(path))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// climb enters with one token after another, and prints each that got in.
func climb(path string) error {
	token, err := load(path)
	for err == nil {
		token++
		var pass *Pass
		if pass, err = Enter(context.Background(), path, token); err == nil {
			fmt.Println(token)
			err = pass.Close()
		}
	}
	return err
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "fence") }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tryOnce(path string, token uint64) (*Pass, error) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return Enter(ctx, path, token)
}

func enter(t *testing.T, path string, token uint64) *Pass {
	t.Helper()
	pass, err := tryOnce(path, token)
	check(t, err)
	t.Cleanup(func() { _ = pass.Close() })
	return pass
}

func wantBusy(t *testing.T, path string, token uint64) {
	t.Helper()
	if _, err := tryOnce(path, token); !errors.Is(err, context.Canceled) {
		t.Fatalf("token %d got %v, want it to wait", token, err)
	}
}

func wantStale(t *testing.T, err error, token, highest uint64) {
	t.Helper()
	if stale, ok := errors.AsType[*StaleError](err); !ok || stale.Token != token || stale.Highest != highest {
		t.Fatalf("got %v, want %d refused for %d", err, token, highest)
	}
}

// startWaiter returns once the token is recorded.
func startWaiter(t *testing.T, path string, token uint64) <-chan error {
	t.Helper()
	ended := make(chan error, 1)
	go func() {
		pass, err := Enter(t.Context(), path, token)
		if err == nil {
			err = pass.Close()
		}
		ended <- err
	}()
	for giveUp := time.Now().Add(time.Minute); time.Now().Before(giveUp); time.Sleep(time.Millisecond) {
		if highest, _ := load(path); highest == token {
			return ended
		}
	}
	t.Fatalf("token %d was never recorded", token)
	return nil
}

func TestHigherTokenWaitsForEveryEqualOne(t *testing.T) {
	path := newPath(t)
	outer, inner := enter(t, path, 5), enter(t, path, 5)
	wantBusy(t, path, 6)
	_, err := tryOnce(path, 5)
	wantStale(t, err, 5, 6)
	check(t, outer.Close())
	wantBusy(t, path, 6)
	check(t, inner.Close())
	enter(t, path, 6)
	if inner.Close() == nil {
		t.Error("a second Close succeeded")
	}
	wantBusy(t, path, 7)
}

func TestHigherTokenBarsOneThatWaits(t *testing.T) {
	path := newPath(t)
	running := enter(t, path, 1)
	second := startWaiter(t, path, 2)
	third := startWaiter(t, path, 3)
	wantStale(t, <-second, 2, 3)
	check(t, running.Close())
	check(t, <-third)
}

func TestChildKeepsThePassUntilItIsClosed(t *testing.T) {
	path := newPath(t)
	inherit := func(pass *Pass) (stop func()) {
		child := exec.CommandContext(t.Context(), "sleep", "600")
		child.ExtraFiles = []*os.File{pass.File()}
		check(t, child.Start())
		return func() { _, _ = child.Process.Kill(), child.Wait() }
	}
	pass := enter(t, path, 1)
	defer inherit(pass)()
	check(t, pass.Close())

	pass = enter(t, path, 2)
	stop := inherit(pass)
	check(t, pass.File().Close()) // as this process's death would
	wantBusy(t, path, 3)
	stop()
	enter(t, path, 3)
}

func TestRacingTokensNeverOverlapOrGoBack(t *testing.T) {
	path := newPath(t)
	var mu sync.Mutex
	var last uint64
	var running int
	var group sync.WaitGroup
	for worker := range uint64(6) {
		group.Go(func() {
			random := rand.New(rand.NewPCG(worker, 0))
			for round := range uint64(20) {
				token := 1 + round + random.Uint64N(3)
				pass, err := Enter(t.Context(), path, token)
				if err != nil {
					if _, stale := errors.AsType[*StaleError](err); !stale {
						t.Error(err)
					}
					continue
				}
				mu.Lock()
				if token < last || token > last && running > 0 {
					t.Errorf("%d got in after %d, of which %d still run", token, last, running)
				}
				last, running = token, running+1
				mu.Unlock()
				time.Sleep(time.Duration(random.IntN(10)) * time.Millisecond) // the work
				mu.Lock()
				running--
				mu.Unlock()
				_ = pass.Close()
			}
		})
	}
	group.Wait()
	if highest, err := load(path); err != nil || highest != last || last < 20 {
		t.Errorf("the file has %d, %v, and the last to get in was %d", highest, err, last)
	}
}

func TestKillAtAnyPointLosesNoToken(t *testing.T) {
	path, random := newPath(t), rand.New(rand.NewPCG(1, 1))
	for range 25 {
		climber := exec.Command(os.Args[0])
		climber.Env, climber.Stderr = append(os.Environ(), climberVariable+"="+path), os.Stderr
		stdout, err := climber.StdoutPipe()
		check(t, err)
		check(t, climber.Start())
		var entered uint64
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if entered == 0 {
				time.AfterFunc(time.Duration(random.IntN(5000))*time.Microsecond, func() { _ = climber.Process.Kill() })
			}
			entered, _ = strconv.ParseUint(lines.Text(), 10, 64)
		}
		_ = climber.Wait()
		if highest, err := load(path); err != nil || highest < entered || climber.ProcessState.Exited() {
			t.Fatalf("%d got in, and the file has %d, %v (%v)", entered, highest, err, climber.ProcessState)
		}
	}
}
