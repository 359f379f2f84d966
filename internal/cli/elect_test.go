package cli

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// candidate fails if it overlaps with an earlier leader, adds its token to the file of its name, and then is stubborn.
func (u *user) candidate(name, flags string) *process {
	script := `[ ! -e pids ] || { ` + noneAlive + `; }; trap '' TERM; setsid sleep 600 & echo $$ $! >pids; ` +
		`echo $VARROA_LOCK_TOKEN >>` + name + `; wait`
	return u.start("elect boss --kill-after 0.3 --value "+name+" "+flags+" -- sh -c", script)
}

// awaitTerm waits until a candidate's command has started for the nth time, and checks that it is the leader.
func (u *user) awaitTerm(name string, n int) {
	u.Helper()
	var tokens []string
	cluster.Eventually(u.T, func() error {
		if tokens = strings.Fields(u.read(name)); len(tokens) < n {
			return fmt.Errorf("%s has led %d times, not %d", name, len(tokens), n)
		}
		return nil
	})
	token, err := strconv.ParseUint(tokens[n-1], 10, 64)
	u.check(err)
	if leader, err := u.client.Leader(u.Context(), "boss"); leader != (client.Leader{Value: name, Token: token}) {
		u.Fatalf("the leader is %+v, %v; want %s with token %d", leader, err, name, token)
	}
}

func testElectionPassesOnAfterASignalAndAKill(u *user) {
	a := u.candidate("a", "--ttl 1h")
	u.awaitTerm("a", 1)
	b := u.candidate("b", "--ttl 1h")
	u.await(b.stderr, "position 1")
	quitter := u.candidate("quitter", "")
	u.await(quitter.stderr, "position 2")
	quitter.signal(syscall.SIGINT)
	quitter.wantExit(130)

	a.signal(syscall.SIGTERM)
	a.wantExit(137) // its command ignored that
	u.awaitTerm("b", 1)
	last := u.start("elect elect/boss --value last -- sh -c", noneAlive+"; exit 7")
	u.await(last.stderr, "position 1")
	b.signal(syscall.SIGKILL)
	last.wantExit(7, "leading elect/boss")
	u.wantClaims("")
}

func testDeposedLeaderCampaignsAgain(u *user) {
	a := u.candidate("a", "--ttl 4")
	u.awaitTerm("a", 1)
	b := u.candidate("b", "--ttl 1h")
	u.await(b.stderr, "position 1")
	a.signal(syscall.SIGSTOP)
	u.awaitTerm("b", 1)
	a.signal(syscall.SIGCONT)
	u.await(a.stderr, "no longer leading")
	u.await(a.stderr, "position 1")
	b.signal(syscall.SIGTERM)
	u.awaitTerm("a", 2)
	a.signal(syscall.SIGINT)
	a.wantExit(130)
	u.wantClaims("")
}
