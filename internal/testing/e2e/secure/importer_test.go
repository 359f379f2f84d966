package secure

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

const importerManifests = `
apiVersion: varroa.dev/v1alpha1
kind: Team
metadata: {name: lender}
spec:
  pipelines:
    exports: [{locks: [prod], callers: [borrower]}]
---
apiVersion: varroa.dev/v1alpha1
kind: VarroaRoleBinding
metadata: {name: borrowers}
spec:
  roleRef: developer
  subjects: [{kind: User, name: borrower-ci}]
  scope: {tenants: [{name: borrower}]}
`

func (f *fleet) testImporterSight(t *testing.T) {
	admin, importer := f.PKI.Admin().Flags(), f.PKI.User("borrower-ci").Flags()
	expect := func(credentials []string, line, want string) {
		t.Helper()
		cmd := exec.CommandContext(patient(t), cluster.Binary(t, "varroactl"), slices.Concat(credentials,
			[]string{"--request-timeout=1m", "--endpoints", strings.Join(f.Endpoints(), ",")}, strings.Fields(line))...)
		cmd.Env, cmd.Stdin = cluster.Environ(), strings.NewReader(importerManifests)
		if output, err := cmd.CombinedOutput(); err != nil || !regexp.MustCompile(want).Match(output) {
			t.Fatalf("%s: %v, want %q in:\n%s", line, err, want, output)
		}
	}
	expect(admin, "apply -f -", "created")
	expect(importer, "--tenant=borrower locks acquire lender/prod --key own --ttl 1h", "own")
	expect(importer, "locks list", `own .* borrower-ci@\S+ `)
	expect(importer, "--tenant=borrower locks release prod --key own", "lender/prod released")

	expect(admin, "--tenant=lender locks acquire prod --run secret --ttl 1h", "secret")
	expect(admin, "locks freeze lender/prod --reason incident", "frozen")
	expect(importer, "locks list", "exported to you need --owner or --name")
	expect(importer, "locks list --name lender/prod",
		`frozen .* incident\nlender/prod +held +lender +- +\d+ .* exclusive +- +- +- +held by a run of lender\n`)
	expect(importer, "locks list --owner lender -o json", `"redacted": true`)
}
