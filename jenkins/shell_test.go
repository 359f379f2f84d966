//go:build groovy

package jenkins_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// TestTheManualsShellJob needs no Groovy. It is in this suite because it needs curl and jq.
func TestTheManualsShellJob(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../docs/reference/mite.md")
	mitetest.Check(t, err)
	_, script, _ := strings.Cut(string(manual), "```sh\n# mite")
	script, _, _ = strings.Cut("# mite"+script, "```")

	_, values, _ := strings.Cut(string(manual), "```sh\nmite lock/value")
	values, _, _ = strings.Cut("mite lock/value"+values, "```")
	// The function must give up on a renew at the limit, and not repeat it until the lease is over.
	script += `mite lock '{"requestId": "brief", "name": "brief", "maxHold": "5m"}' >brief.json
if mite lock/renew "$(jq .hold brief.json)"; then exit 1; fi
`

	w, dir := mitetest.StartFleet(t).WorldOf(t, "platform", "payments"), t.TempDir()
	deployed := filepath.Join(dir, "deployed")
	mitetest.Check(t, os.WriteFile(filepath.Join(dir, "deploy.sh"), fmt.Appendf(nil, "#!/bin/sh\necho $2 $(cat $3) >'%s'\n", deployed), 0o700))
	quoted, err := json.Marshal(fmt.Sprintf("PATH='%s':$PATH\n%s{\n%s} | tail -n 1 >>'%s'", dir, script, values, deployed))
	mitetest.Check(t, err)
	items := filepath.Join(dir, "items.yaml")
	mitetest.Check(t, os.WriteFile(items, fmt.Appendf(nil, `
- {kind: folder, name: payments, items: [{kind: pipeline, name: deploy, definition: {script: %s}}]}`, quoted), 0o600))
	w.Mite.Exec(nil, "--driver", "exec", "--items", items, "--state-dir", filepath.Join(dir, "state"))

	ctx, cancel := context.WithTimeout(t.Context(), 2*cluster.Patience)
	defer cancel()
	release := w.Hold("platform", "deploy-prod")
	run, err := w.Client(client.Config{Tenant: "payments"}).Trigger(ctx, client.Trigger{Job: "deploy"})
	mitetest.Check(t, err)
	w.Complete(w.Claim("platform"), success, w.Fleet.Store("dist/app.tar.gz", "the release"))
	earlier := w.AwaitLock("platform", "deploy-prod", "held other", "waiting "+run.Id)[0].Token
	release()
	run, err = w.Admin.AwaitRun(ctx, run.Id, nil)
	mitetest.Check(t, err)
	equal(t, "the outcome", fmt.Sprint(run.Result, " ", run.Summary), "RUN_RESULT_SUCCESS deployed 1.4.0")
	seen, err := os.ReadFile(deployed)
	mitetest.Check(t, err)
	equal(t, "what was deployed", string(seen), fmt.Sprintln(earlier+1, "the release")+"1.4.0\n")
}
