package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestScriptsLoseNoUpdateWhileTheLeaderIsKilled(t *testing.T) {
	f := own(t, 3)
	dir := t.TempDir()
	counter, tokens := filepath.Join(dir, "counter"), filepath.Join(dir, "tokens")
	f.ok(os.WriteFile(counter, []byte("0\n"), 0o600))
	f.ok(os.WriteFile(tokens, nil, 0o600))
	written := func() []string {
		data, err := os.ReadFile(tokens)
		f.ok(err)
		return strings.Fields(string(data))
	}
	// The seventh script stays between its read and its write until the leader is dead.
	const script = `cd "$1"; read n <counter; echo "$VARROA_LOCK_TOKEN" >>tokens
		while [ "$n" = 6 ] && [ ! -e killed ]; do sleep 0.02; done
		sleep 0.02; echo $((n + 1)) >counter`
	var scripts []*process
	for range 20 {
		scripts = append(scripts, f.varroactl("locks", "run", "counter", "--", "sh", "-c", script, "sh", dir))
	}
	cluster.Eventually(t, func() error {
		if begun, claims := len(written()), len(f.Locks(f.tenant, "counter")); begun != 7 || claims != 14 {
			return fmt.Errorf("%d scripts have begun, and %d hold or wait", begun, claims)
		}
		return nil
	})
	f.Leader().Kill()
	f.ok(os.WriteFile(filepath.Join(dir, "killed"), nil, 0o600))

	for _, p := range scripts {
		p.exits(0)
	}
	if total, err := os.ReadFile(counter); err != nil || string(total) != "20\n" || len(written()) != 20 {
		t.Fatalf("the counter is %q after %d scripts (%v), want 20", total, len(written()), err)
	}
	var last uint64
	for _, text := range written() {
		token, err := strconv.ParseUint(text, 10, 64)
		f.ok(err)
		f.above(token, last)
		last = token
	}
	f.ExpectLock(f.tenant, "counter")
}

func TestKillingAllNodesLosesNothing(t *testing.T) {
	onBothLogStores(t, func(t *testing.T, store string) {
		f := own(t, 3, "--log-store", store)
		kept := f.record()
		last := f.nextToken(f.client())
		f.killAll()
		f.startAll()
		kept.check()
		f.above(f.nextToken(f.client()), last)
		f.verify(3)
	})
}

func TestAllNodesComeBackOnNewAddresses(t *testing.T) {
	f := own(t, 3)
	kept, before := f.record(), f.status()
	f.killAll()
	for _, n := range f.Nodes {
		n.Move()
	}
	f.startAll()
	kept.check()
	after := f.status()
	for _, n := range f.Nodes {
		if now := after.node(n.ID); now.Address != n.Endpoint() || now.Incarnation != before.node(n.ID).Incarnation {
			t.Errorf("%s is %+v, want it at %s with its old data", n.ID, now, n.Endpoint())
		}
	}
	// A follower forwards to the leader's new address.
	f.above(f.held(f.plain(f.follower()), f.request("fresh", "fresh")), kept.token)
}

func TestTwoNodesDown(t *testing.T) {
	const lease = 6 * time.Second
	f := own(t, 3)
	survivor, c := f.Leader(), f.client()
	hold := client.Hold{Name: "kept", Run: "kept", Token: f.acquire("kept", "kept")}
	pulse := filepath.Join(t.TempDir(), "pulse")
	run := f.varroactl("locks", "run", "deploy", "--run", "stubborn", "--ttl", lease.String(), "--",
		"sh", "-c", `trap '' TERM; while :; do echo >>"$1"; sleep 0.05; done`, "sh", pulse)
	cluster.Eventually(t, func() error { _, err := os.Stat(pulse); return err })
	for _, n := range f.Others(survivor) {
		n.Kill()
	}
	lapse := time.Now().Add(lease)

	for name, call := range map[string]func(context.Context) error{
		"acquire": func(ctx context.Context) error { _, err := c.Acquire(ctx, "other"); return err },
		"try":     func(ctx context.Context) error { _, err := c.TryAcquire(ctx, "other"); return err },
		"renew":   func(ctx context.Context) error { _, err := c.RenewHold(ctx, hold); return err },
		"check":   func(ctx context.Context) error { return c.CheckGrant(ctx, client.Grant{Lock: "other"}) },
		"apply":   func(ctx context.Context) error { _, err := c.Apply(ctx, team("late")); return err },
		"get":     func(ctx context.Context) error { _, err := c.Object(ctx, pb.Kind_KIND_TEAM, "late"); return err },
	} {
		ctx, cancel := context.WithTimeout(f.ctx, time.Second)
		deadline, _ := ctx.Deadline()
		err := call(ctx)
		cancel()
		f.refused(fmt.Errorf("%s: %w", name, err), client.ErrUnavailable)
		if late := time.Since(deadline); late > time.Second {
			t.Errorf("%s returned %s after its deadline", name, late)
		}
	}
	status := f.varroactl("cluster", "status")
	list := f.varroactl("locks", "list", "--request-timeout", "1s")
	wait := f.varroactl("locks", "run", "other", "--timeout", "1s", "--request-timeout", "1s", "--", "true")
	_, err := f.plain(survivor).CheckGrant(f.ctx, &pb.CheckGrantRequest{Caller: f.caller(), Target: &pb.CheckGrantRequest_Lock{Lock: "other"}})
	f.detail(err, client.ErrUnavailable)
	status.exits(1, "UNAVAILABLE", "unreachable")
	list.exits(1, "UNAVAILABLE")
	wait.exits(125, "UNAVAILABLE")
	f.expectHealth(survivor, false)

	run.exits(125, "LOCK_LOST")
	last, err := os.Stat(pulse)
	f.ok(err)
	if last.ModTime().After(lapse) {
		t.Errorf("the command ran for %s past its lease", last.ModTime().Sub(lapse))
	}

	f.Others(survivor)[0].Start()
	_, err = c.RenewHold(f.ctx, hold)
	f.ok(err)
	f.AwaitLock(f.tenant, "other")
}

func TestTenElectionsCostNoLock(t *testing.T) {
	f := own(t, 3)
	c := f.client()
	lock := f.hold(c, "deploy", "holder", client.TTL(10*time.Second))
	next := f.queue(f.ctx, c, "deploy", "next", client.TTL(10*time.Second))
	before := f.status()
	for round := range 10 {
		leader := f.Leader()
		if round%2 == 0 {
			leader.Kill()
			f.Leader()
			leader.Start()
			f.WaitReady()
		} else {
			f.varroactl("cluster", "transfer").exits(0)
		}
	}
	if elections := f.status().Nodes[0].Term - before.Nodes[0].Term; elections < 10 {
		t.Fatalf("there were only %d elections", elections)
	}
	f.ok(lock.Renew(f.ctx))
	if rows := f.ExpectLock(f.tenant, "deploy", "held holder", "waiting next"); rows[0].Token != lock.Token() {
		t.Fatalf("the token went from %d to %d", lock.Token(), rows[0].Token)
	}
	f.ok(lock.Release(f.ctx))
	f.above(next.granted().Token(), lock.Token())
}

func TestAPausedLeaderExpiresNothingAndAnswersNothingStale(t *testing.T) {
	const lease = 10 * time.Second
	f := own(t, 3)
	f.apply(team(f.tenant, "guest"))
	c, old := f.client(), f.Leader()
	direct := f.plain(old)
	gone := f.request("other", "gone")
	release := releaseOf(gone, f.held(direct, gone))
	lock := f.hold(c, "deploy", "holder", client.TTL(lease), client.FreeOnExpiry())
	old.Pause()
	lapsed := time.After(lease + time.Second)

	f.apply(team(f.tenant))
	f.release(f.plain(f.Others(old)[0]), release, true)
	<-lapsed
	// These lie in the old leader's socket when it wakes.
	const probes = 16
	stale := make(chan string, 2*probes)
	for range probes {
		go func() {
			_, err := direct.CheckGrant(f.ctx, &pb.CheckGrantRequest{
				Caller: &pb.Caller{Tenant: "guest"}, Owner: f.tenant, Target: &pb.CheckGrantRequest_Lock{Lock: "deploy"},
			})
			stale <- map[bool]string{true: "a revoked grant"}[err == nil]
		}()
		go func() {
			answer, err := direct.Renew(f.ctx, &pb.RenewRequest{Caller: f.caller(), Holds: []*pb.Hold{release.Hold}})
			stale <- map[bool]string{true: "a released hold"}[err == nil && answer.Renewals[0].Refusal == nil]
		}()
	}
	f.ok(lock.Renew(f.ctx))
	old.Signal(syscall.SIGCONT)
	for range 2 * probes {
		if what := <-stale; what != "" {
			t.Errorf("the old leader confirmed %s", what)
		}
	}
	f.WaitReady()
	f.verify(3)
	f.ok(lock.Renew(f.ctx))
	f.ExpectLock(f.tenant, "deploy", "held holder")
}

func TestAGrantThatCommitsLateLeavesNoHolder(t *testing.T) {
	// With its followers paused the leader stays for this long, and takes writes that cannot commit.
	f := own(t, 3, "--election-timeout", "1s")
	c := f.client()
	for name, giveUp := range map[string]func(){
		"client": func() {
			ctx, cancel := context.WithTimeout(f.ctx, 200*time.Millisecond)
			defer cancel()
			if _, err := c.Acquire(ctx, "client", client.TTL(time.Hour)); err == nil {
				t.Fatal("a lock was granted without a quorum")
			}
		},
		"varroactl": func() {
			f.varroactl("locks", "acquire", "varroactl", "--run", "late", "--ttl", "1h", "--timeout", "500ms",
				"--request-timeout", "500ms").exits(1)
		},
	} {
		// A grant that did commit has used up a token. Without that, the round has shown nothing.
		cluster.Eventually(t, func() error {
			followers := f.Others(f.Leader())
			before := f.nextToken(c)
			for _, n := range followers {
				n.Pause()
			}
			giveUp()
			for _, n := range followers {
				n.Signal(syscall.SIGCONT)
			}
			f.WaitReady()
			f.AwaitLock(f.tenant, name)
			if f.nextToken(c) == before+1 {
				return fmt.Errorf("the grant to %s never committed", name)
			}
			return nil
		})
	}
}

func TestStoppingTheLeaderUnderLoadFailsNoCall(t *testing.T) {
	f := own(t, 3)
	work := f.contend()
	// The plain caller has no retries, and uses a node that stays.
	via := f.plain(f.Nodes[2])
	work.repeat(func(ctx context.Context) error {
		req := f.request("plain", "plain")
		answer, err := via.Acquire(ctx, req)
		if err != nil {
			return fmt.Errorf("a plain acquire: %w", err)
		}
		if released, err := via.Release(ctx, releaseOf(req, answer.Token)); err != nil || !released.Released {
			return fmt.Errorf("a plain release gave %v: %w", released, err)
		}
		return nil
	})
	for _, n := range f.Nodes[:2] {
		f.varroactl("cluster", "transfer", n.ID).exits(0)
		work.advance()
		n.Stop()
		if log := n.Log(); strings.Contains(log, "could not hand over") {
			t.Errorf("%s left without a successor", n.ID)
		}
		work.advance()
		n.Start()
		f.WaitReady()
	}
	work.stop()
	f.ExpectLock(f.tenant, "")
	f.verify(3)
}
