package cli

import (
	"strings"
	"syscall"

	"github.com/varroa-fleet/recorder/client"
)

// declare gives the user's Team a section of pools and policies.
func (u *user) declare(locks string) {
	apply := u.prepare("apply -f -")
	apply.Stdin = strings.NewReader("{apiVersion: varroa.dev/v1alpha1, kind: Team, metadata: {name: " + u.tenant +
		"}, spec: {locks: " + locks + "}}")
	apply.start().wantExit(0)
}

func testKilledHolderFreesItsMembers(u *user) {
	u.declare("{pools: [{name: rig, size: 2}]}")
	watch := u.start("locks list --watch --owner " + u.tenant)
	p := u.start("locks run --pool rig --quantity 2 --ttl 1h -- sh -c", `echo $$ >pids; exec sleep 600`)
	u.await("pids", "\n")
	u.await(watch.stdout, "rig-2")
	next := u.start("locks run --pool rig -- sh -c", noneAlive)
	u.await(next.stderr, "position 1")
	p.signal(syscall.SIGKILL)
	next.wantExit(0, "acquired killed-pool/rig-1")
	u.await(p.stderr, "released killed-pool/rig-1, killed-pool/rig-2")
	u.await(watch.stdout, "pool:killed-pool/rig  assigned")
	u.wantClaims("")
}

func testPoolAcquireThatIsCutOffPrintsWhatFreesIt(u *user) {
	u.declare("{pools: [{name: rig, size: 1}]}")
	for _, command := range []string{"acquire --run b --ttl 1h", "reserve --for 1h"} {
		first, err := u.client.Acquire(u.Context(), "rig-1")
		u.check(err)
		endpoint, cut := u.cable()
		p := u.start("locks " + command + " --pool rig --endpoints " + endpoint)
		u.await(p.stderr, "position 1")
		cut()
		u.check(first.Release(u.Context()))
		p.signal(syscall.SIGTERM)
		p.wantExit(143, "may have been granted")

		_, advised, _ := strings.Cut(u.read(p.stderr), "free it with: ")
		advised, _, _ = strings.Cut(advised, "\n")
		u.await(u.start("locks run other -- sh -c", advised).wantExit(0).stdout, "/rig-1 released")
		u.wantClaims("")
	}
}

func testTakingAPoolsNameAsALockIsRemarkedOn(u *user) {
	u.declare("{pools: [{name: rig, size: 1}]}")
	// It has to wait, so that the remark is sure to come before it exits.
	_, err := u.client.Acquire(u.Context(), "rig", client.Run("a"))
	u.check(err)
	u.await(u.start("locks run rig -- true").stderr, "--pool pool-slip/rig")
}

// The limit cuts the lease far below --ttl, and the time that is kept for stopping the command has to follow.
func testCommandIsStoppedBeforeTheLimitOfItsHold(u *user) {
	u.declare("{policies: [{locks: [owners], maxHold: 2s}]}")
	const script = `trap 'exit 1' TERM; echo started; sleep 600 & wait`
	for _, p := range []*process{
		u.start("locks run owners --ttl 1h -- sh -c", script),
		u.start("locks run own --ttl 1h --max-hold 2s -- sh -c", script),
	} {
		u.await(p.wantExit(125, "LOCK_LOST", "maxHold").stdout, "started")
	}
	u.awaitClaims("")
}
