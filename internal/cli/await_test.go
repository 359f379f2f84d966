package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"syscall"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// placeTenant gives the tenant its home slot on a cell of the same name, which has no mite.
func (u *user) placeTenant() {
	u.Helper()
	apply := u.prepare("apply -f -")
	apply.Stdin = strings.NewReader(fmt.Sprintf(
		"{apiVersion: varroa.dev/v1alpha1, kind: Placement, metadata: {name: %s}, spec: {tenants: [{name: %[1]s}]}}", u.tenant))
	apply.start().wantExit(0)
}

// awaitedRun returns the run that a process has begun to wait for.
func (p *process) awaitedRun() string {
	p.user.Helper()
	p.user.await(p.stderr, ", run ")
	return regexp.MustCompile(`, run (\S+)`).FindStringSubmatch(p.user.read(p.stderr))[1]
}

func testWaitSaysWhyARunIsPending(u *user) {
	build := u.start("runs build job")
	run := build.awaitedRun()
	u.await(build.stderr, "pending/job #1 is still pending (no Placement")
	u.placeTenant()
	u.await(build.stderr, "is still pending (a silent mite")
	build.signal(syscall.SIGINT)
	build.wantExit(130, "interrupted by SIGINT; run "+run+" goes on", "varroactl runs wait "+run, "varroactl runs cancel "+run)

	again := u.start("runs wait", run)
	again.awaitedRun()
	u.start("runs cancel --reason enough", run).wantExit(0)
	again.wantExit(1, "ended ABORTED (cancelled: enough)")
}

// cellClient calls as the cell of placeTenant.
func (u *user) cellClient() *client.Client {
	return u.nodes.Client(client.Config{Tenant: u.tenant, Cell: u.tenant, Instance: "pod"})
}

// startBuild does what a mite does to start a run's build.
func (u *user) startBuild(cell *client.Client, run string) {
	u.Helper()
	recorder, caller := pb.NewRecorderServiceClient(cell.Conn()), &pb.Caller{Tenant: u.tenant, Cell: u.tenant, Instance: "pod"}
	_, err := cell.WhoAmI(u.Context()) // a key needs a node's stamp
	u.check(err)
	_, err = recorder.ClaimRun(u.Context(), &pb.ClaimRunRequest{Caller: caller, Key: cell.NewKey(), Run: run})
	u.check(err)
	_, err = recorder.ReportRun(u.Context(), &pb.ReportRunRequest{Caller: caller, Run: run, State: pb.RunState_RUN_STATE_RUNNING})
	u.check(err)
}

func testLeavingAWaitSaysHowTheRunStands(u *user) {
	u.placeTenant()
	build := u.start("runs build job")
	run := build.awaitedRun()
	u.await(build.stderr, "is still pending")
	u.startBuild(u.cellClient(), run)
	build.signal(syscall.SIGINT)
	if said := u.read(build.wantExit(130, run+" goes on").stderr); strings.Contains(said, "It is still pending") {
		u.Errorf("of a running build, it said: %s", said)
	}

	cancel := u.start("runs cancel", run)
	u.await(cancel.stderr, "waiting for cell")
	cancel.signal(syscall.SIGINT)
	cancel.wantExit(130, "run "+run+" is cancelled, but has not stopped yet")
}

func testBuildThatWantsItsCallersLockIsADeadlock(u *user) {
	u.placeTenant()
	cell := u.cellClient()
	// acquireAs does what a mite does for a build that asks for a lock.
	acquireAs := func(run, lock string) error {
		u.startBuild(cell, run)
		queued := make(chan error, 2)
		go func() {
			_, err := cell.Acquire(u.Context(), lock, client.Run(run), client.OnWait(func(w client.Wait) {
				if w.Position > 0 && len(queued) == 0 {
					queued <- errQueued
				}
			}))
			queued <- err
		}()
		return <-queued
	}
	want := func(what string, got, want error) {
		u.Helper()
		if !errors.Is(got, want) {
			u.Errorf("%s got %v, want %v", what, got, want)
		}
	}

	inside := u.start("locks run db -- varroactl runs build job")
	want("a build that is awaited inside locks run", acquireAs(inside.awaitedRun(), "db"), client.ErrDeadlock)
	outside := u.start("locks run cache -- varroactl runs build job --outside")
	want("a build with --outside", acquireAs(outside.awaitedRun(), "cache"), errQueued)

	// A build takes its locks through its mite, so varroactl knows only its run.
	parent, err := u.client.Trigger(u.Context(), client.Trigger{Job: "parent"})
	u.check(err)
	u.check(acquireAs(parent.Id, "staging"))
	inRun := func(run, words string) *process {
		p := u.prepare(words)
		p.Env = append(p.Env, runIDVariable+"="+run)
		return p.start()
	}
	inBuild := func(words string) *process { return inRun(parent.Id, words) }
	child := inBuild("runs build child").awaitedRun()
	err = acquireAs(child, "staging")
	if want("the child of a build", err, client.ErrDeadlock); !strings.Contains(fmt.Sprint(err), parent.Id) {
		u.Errorf("the refusal does not name the parent: %v", err)
	}
	// A child that takes the lock with varroactl does so under another run id than its own.
	inRun(child, "locks run staging --timeout 20s -- true").
		wantExit(125, "DEADLOCK", "held by run "+parent.Id+", which waits for run "+child+" to end",
			"let only one of the two take the lock")
	background := inRun(child, "locks run staging --outside -- true")
	u.await(background.stderr, "in the queue")

	var unawaited struct{ RunID string }
	u.check(json.Unmarshal([]byte(u.read(inBuild("runs build child --no-wait -o json").wantExit(0).stdout)), &unawaited))
	want("a child that no one waits for", acquireAs(unawaited.RunID, "staging"), errQueued)
}

var errQueued = errors.New("a place in the queue")
