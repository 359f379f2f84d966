package client_test

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestOneClientServesManyGoroutines(t *testing.T) {
	const workers, rounds = 32, 10
	f := setUp(t)
	var locks [4]struct {
		inside      atomic.Bool
		last, count atomic.Uint64
	}
	var group errgroup.Group
	for worker := range workers {
		group.Go(func() (err error) {
			for round := 0; round < rounds && err == nil; round++ {
				i := (worker + round) % len(locks)
				lock := &locks[i]
				err = f.c.WithLock(f.ctx, fmt.Sprint(i), func(ctx context.Context, token uint64) error {
					if lock.inside.Swap(true) || lock.last.Swap(token) >= token {
						return fmt.Errorf("lock %d has two holders, or its token went back", i)
					}
					defer lock.inside.Store(false)
					lock.count.Add(1)
					return f.c.CheckGrant(ctx, client.Grant{Job: "release"})
				})
			}
			return err
		})
	}
	f.ok(group.Wait())
	for i := range locks {
		if count := locks[i].count.Load(); count != workers*rounds/uint64(len(locks)) {
			t.Errorf("lock %d was held %d times", i, count)
		}
	}
	f.expect("")
}

func TestClose(t *testing.T) {
	f := setUp(t)
	lock := f.hold(f.ctx, "deploy", client.Run("holder"))
	waiter := f.queue(f.ctx, "deploy", client.TTL(time.Hour))
	watched := make(chan error, 1)
	_, revision, err := f.c.LocksAt(f.ctx, client.LockFilter{Owner: f.tenant})
	f.ok(err)
	go func() {
		for _, err := range f.c.Watch(f.ctx, client.LockFilter{Owner: f.tenant, Name: "quiet"}, revision) {
			watched <- err
		}
	}()
	f.ok(f.c.Close())
	f.ok(f.c.Close())
	f.is(waiter.failure(), client.ErrClosed)
	f.is(<-watched, client.ErrClosed)
	f.is(f.ended(lock.Context()), client.ErrClosed)
	f.is(f.try(f.ctx, "other"), client.ErrClosed)
	f.is(f.c.CheckGrant(f.ctx, client.Grant{Lock: "other"}), client.ErrClosed)
	f.is(lock.Release(f.ctx), client.ErrClosed)
	// The wait is gone. The hold stays, because its work may not have stopped.
	f.AwaitLock(f.tenant, "deploy", "held holder")
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	endpoints := nodes.Endpoints()
	// This one accepts connections and never answers.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	c := nodes.For(t).Client(client.Config{Tenant: cluster.Unique("team"), Endpoints: append(endpoints, silent.Addr().String())})
	var group errgroup.Group
	var granted atomic.Int64
	// Close comes in the midst of acquires, waits and releases.
	for worker := range 16 {
		group.Go(func() (err error) {
			for err == nil {
				err = c.WithLock(t.Context(), fmt.Sprint(worker%4), func(context.Context, uint64) error { granted.Add(1); return nil })
			}
			if errors.Is(err, client.ErrClosed) {
				return nil
			}
			return err
		})
	}
	cluster.Eventually(t, func() error {
		if granted.Load() < 50 {
			return errors.New("too few grants")
		}
		return nil
	})
	if err := errors.Join(c.Close(), group.Wait()); err != nil {
		t.Fatal(err)
	}
}

func TestAnOutageNamesEachEndpoint(t *testing.T) {
	f := setUp(t)
	c := f.Client(client.Config{Tenant: f.tenant, CallTimeout: 200 * time.Millisecond, Dial: func(context.Context, string) (net.Conn, error) {
		return nil, net.ErrClosed
	}})
	f.is(c.CheckGrant(t.Context(), client.Grant{Lock: "deploy"}), client.ErrUnavailable, f.Endpoints()...)
	_, err := c.Acquire(f.ctx, "deploy", client.MaxWait(200*time.Millisecond))
	f.is(err, client.ErrUnavailable)
	f.is(err, context.DeadlineExceeded)
}

func TestBadInputIsRefusedAndSparesTheSession(t *testing.T) {
	f := setUp(t)
	huge := strings.Repeat("x", 17<<20)
	f.is(f.try(f.ctx, huge), client.ErrInvalidName, "253")
	f.is(f.try(f.ctx, "a", client.Also("", "b/c")), client.ErrInvalidName)
	for _, opt := range []client.Option{
		client.Run(huge), client.Owner(huge), client.Job(huge), client.Note(huge), client.Note("a\nb"), client.Run("\xff"),
		client.TTL(0), client.TTL(-time.Minute), client.TTL(time.Second - 1), client.TTL(24*time.Hour + 1),
		client.Limit(0), client.Limit(1001), client.Within(client.Hold{Name: "a", Run: huge, Token: 1}),
	} {
		f.is(f.try(f.ctx, "deploy", opt), client.ErrInvalidArgument)
	}
	f.is(f.c.CheckGrant(f.ctx, client.Grant{}), client.ErrInvalidArgument)
	f.is(f.c.CheckGrant(f.ctx, client.Grant{Lock: "a", Job: "b"}), client.ErrInvalidArgument)
	_, err := f.Client(client.Config{}).Acquire(f.ctx, "deploy")
	f.is(err, client.ErrInvalidArgument, "tenant")
	_, err = client.New(client.Config{Endpoints: f.Endpoints(), Instance: "pod"})
	f.is(err, client.ErrInvalidArgument, "cell")
	f.expect("")
	f.hold(f.ctx, "deploy")
}

func TestListsFollowTheirCursors(t *testing.T) {
	const rows = 2100
	f := setUp(t)
	name := func(i int) string { return fmt.Sprintf("%s-%04d", f.tenant, i) }
	locks, teams := make([]*client.Lock, rows), make([]*pb.Object, rows)
	each := func(do func(i int) error) {
		var group errgroup.Group
		for i := range rows {
			group.Go(func() error { return do(i) })
		}
		f.ok(group.Wait())
	}
	each(func(i int) (err error) {
		teams[i] = &pb.Object{Name: name(i), Spec: &pb.Object_Team{Team: &pb.TeamSpec{}}}
		locks[i], err = f.c.Acquire(f.ctx, name(i))
		return err
	})
	_, err := f.c.Apply(f.ctx, teams...)
	f.ok(err)

	seen := map[string]map[string]int{"locks": {}, "objects": {}, "audit": {}, "history": {}}
	for entry, err := range f.c.Locks(f.ctx, client.LockFilter{Owner: f.tenant}) {
		f.ok(err)
		seen["locks"][entry.Lock.Name]++
	}
	for object, err := range f.c.Objects(f.ctx, pb.Kind_KIND_TEAM) {
		f.ok(err)
		seen["objects"][object.Name]++
	}
	for row, err := range f.c.Audit(f.ctx) {
		f.ok(err)
		seen["audit"][row.Target]++
	}
	each(func(i int) error { return locks[i].Release(f.ctx) })
	for event, err := range f.c.History(f.ctx, f.tenant, "") {
		f.ok(err)
		seen["history"][event.Entry.Lock.Name]++
	}
	for list, counts := range seen {
		for i := range rows {
			if counts[name(i)] != 1 {
				t.Fatalf("the list of %s has %s %d times", list, name(i), counts[name(i)])
			}
		}
	}
}

func TestAnotherModuleBuildsWithoutRaftOrBbolt(t *testing.T) {
	const module = "github.com/varroa-fleet/recorder"
	f := setUp(t)
	root, err := filepath.Abs("..")
	f.ok(err)
	read := func(path string) string {
		data, err := os.ReadFile(path)
		f.ok(err)
		return string(data)
	}
	// The same requirements as this module's, so that the module cache has all that it takes.
	requirements := strings.Replace(read("../go.mod"), "module "+module, "module example.test/user", 1)
	dir := t.TempDir()
	for name, content := range map[string]string{
		"go.mod":  fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", requirements, module, root),
		"go.sum":  read("../go.sum"),
		"main.go": read("testdata/user/main.go"),
	} {
		f.ok(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	program := filepath.Join(dir, "user")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", program, ".")
	build.Dir, build.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	info, err := buildinfo.ReadFile(program)
	f.ok(err)
	if linked := info.String(); !strings.Contains(linked, module) || regexp.MustCompile(`(?m)^dep.*(raft|bolt|hashicorp|k8s)`).MatchString(linked) {
		t.Errorf("the program has:\n%s", linked)
	}
	output, err := exec.Command(program, f.tenant, f.Nodes[0].Endpoint()).CombinedOutput()
	if err != nil || !regexp.MustCompile(`^token \d{16}\n$`).Match(output) {
		t.Fatalf("%v\n%s", err, output)
	}
}
