package cli

import (
	"os"
	"strings"
	"syscall"

	"github.com/varroa-fleet/recorder/client"
)

func testAcquireThatIsCutOffPrintsWhatFreesIt(u *user) {
	for command, after := range map[string]string{"run": " -- touch ran", "acquire": ""} {
		first, err := u.client.Acquire(u.Context(), "$db", client.Run("a"))
		u.check(err)
		endpoint, cut := u.cable()
		p := u.start("locks " + command + " $db --run it's --ttl 1h --endpoints " + endpoint + after)
		u.await(p.stderr, "position 1")
		cut()
		u.check(first.Release(u.Context()))
		p.signal(syscall.SIGTERM)
		p.wantExit(143, "may have been granted")
		u.wantClaims("it's held")

		_, advised, _ := strings.Cut(u.read(p.stderr), "free it with: ")
		advised, _, _ = strings.Cut(advised, "\n")
		u.start("locks run other -- sh -c", advised).wantExit(0)
		u.wantClaims("")
	}
}

func testKeyedAcquireThatCannotPrintKeepsTheHold(u *user) {
	const acquire = "locks acquire db --key k --ttl 1h"
	u.start(acquire).wantExit(0)
	readOnly, err := os.Open(os.DevNull)
	u.check(err)
	defer readOnly.Close()
	repeat := u.prepare(acquire)
	repeat.Stdout = readOnly
	repeat.start().wantExit(1, "was granted")
	u.wantClaims("k held")
}

func testTakingOnesOwnLockOfAnExportedNameIsRemarkedOn(u *user) {
	apply := u.prepare("apply -f -")
	apply.Stdin = strings.NewReader(`{"apiVersion": "varroa.dev/v1alpha1", "kind": "Team", "metadata": {"name": "lender"},
		"spec": {"pipelines": {"exports": [{"locks": ["prod"], "callers": ["namesake"]}]}}}`)
	apply.start().wantExit(0)
	for _, words := range []string{"namesake/prod", "prod --owner namesake", "lender/prod", "other"} {
		if said := u.read(u.start("locks run " + words + " -- true").wantExit(0).stderr); said != "" {
			u.Errorf("%s gave %q", words, said)
		}
	}
	// Both have to wait, so that the remark is sure to come before they exit.
	_, err := u.client.Acquire(u.Context(), "prod")
	u.check(err)
	for _, line := range []string{"locks run prod -- true", "locks acquire prod --run a"} {
		u.await(u.start(line).stderr, "your own namesake/prod, not the lock of that name that is exported to you by lender")
	}
}
