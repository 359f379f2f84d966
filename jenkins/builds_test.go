//go:build groovy

package jenkins_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	success   = pb.RunResult_RUN_RESULT_SUCCESS
	ungranted = "CROSS_TENANT: cross-tenant triggers go through Varroa."
	release   = `varroa.build(tenant: 'platform', job: 'release')`
)

// examples runs the pipelines that users of the plugin already have.
func examples(c *cell) {
	const last = `
def last = varroa.lastSuccessful(tenant: 'platform', job: 'release')
if (last != null) {
    echo "Platform's last release: ${last.buildNumber}, result ${last.result}"
}`
	c.start(last).returns("null").logsTimes("last release", 0)

	b := c.start(`
def run = varroa.build(
    tenant: 'platform',
    job: 'release',
    params: [version: '1.4.0'],
)
echo "Started ${run.tenant}/${run.job}, result: ${run.result}"`)
	run := c.Claim("platform")
	equal(c.t, "the parameter", parametersOf(run), "version=1.4.0")
	c.Complete(run, success)
	b.returns("null").logs("Started platform/release, result: SUCCESS")
	c.start(last).returns("null").logs("Platform's last release: 1, result SUCCESS")

	c.start(`
timeout(time: 15, unit: 'MINUTES') {
    varroa.build(tenant: 'platform', job: 'release')
}`).logs("is run").advance(15 * time.Minute).fails("timed out")
	c.Claim("platform") // the run goes on

	c.start(`
def run = varroa.build(tenant: 'platform', job: 'release', wait: false)
run = run.refresh()
echo "Platform release state: ${run.state}"`).returns("null").logs("Platform release state: pending")
	c.Claim("platform")

	b = c.start(`
def run = varroa.build(tenant: 'platform', job: 'release')
run.copyArtifact(path: 'dist/app.tar.gz', target: 'artifacts/app.tar.gz')`)
	c.Complete(c.Claim("platform"), success, c.Fleet.Store("dist/app.tar.gz", "the release"))
	b.returns("artifacts/app.tar.gz")
	equal(c.t, "the copy", c.file("artifacts/app.tar.gz"), "the release")

	mitetest.Check(c.t, os.WriteFile(filepath.Join(c.next.Workspace, "deploy.sh"), []byte("#!/bin/sh\necho \"deployed $VARROA_LOCK_TENANT $*\"\n"), 0o700))
	c.start(`
varroa.lock(name: 'deploy-prod', timeout: 300) {
    sh 'deploy.sh'
}`).returns("null").logs("deployed payments")
	c.start(`
varroa.lock(name: 'deploy-prod', tenant: 'platform') {
    sh 'deploy.sh'
}`).returns("null").logs("deployed platform")
	b = c.start(`
varroa.lock(name: 'deploy-prod', timeout: 300) {
    sh 'deploy.sh --fence-token "$VARROA_LOCK_TOKEN"'
}`).returns("null")
	_, token, _ := strings.Cut(b.logged(), "holding deploy-prod with token ")
	token, _, _ = strings.Cut(token, "\n")
	b.logs("deployed payments --fence-token " + token + "\n")
}

var buildCases = map[string]func(*cell){
	"a run that does not succeed fails the caller": func(c *cell) {
		for i, result := range []string{"UNSTABLE", "FAILURE", "ABORTED", "NOT_BUILT"} {
			b := c.start(release)
			c.Complete(c.Claim(c.Platform), pb.RunResult(pb.RunResult_value["RUN_RESULT_"+result]))
			b.fails(fmt.Sprintf("varroa.build: %s: platform/release #%d ended %[1]s", result, i+1))
		}
		b := c.start(release)
		c.Report(c.Claim(c.Platform), pb.RunState_RUN_STATE_INTERRUPTED)
		b.fails("varroa.build: INTERRUPTED: ")
		b = c.start(`varroa.build(tenant: 'platform', job: 'release', propagate: false).result`)
		c.Complete(c.Claim(c.Platform), pb.RunResult_RUN_RESULT_FAILURE)
		b.returns("FAILURE")
	},

	"a run that the recorder refuses names the code": func(c *cell) {
		b := c.start(release)
		run := c.Claim(c.Platform)
		c.Place(c.Platform, &pb.TenantSlot{Name: "search"})
		c.Report(run, pb.RunState_RUN_STATE_RUNNING)
		b.fails("varroa.build: TRIGGER_FAILED: ", "(FENCED: the Placement")
	},

	"a handle never changes, and survives a restart": func(c *cell) {
		b := c.start(`
def first = restored(varroa.build(tenant: 'platform', job: 'release', wait: false, params: [n: 1.10, on: true, text: "${1 + 1} é"]))
input 'ended'
def run = restored(first.refresh())
try { run.state = 'pending' } catch (ReadOnlyPropertyException ignored) {}
[first.state, first.result, first.startedAt, first.artifacts, run.runId, run.tenant, run.job, run.buildNumber, run.state, run.result,
    run.startedAt.size() > 0, run.endedAt.size() > 0, run.url, run.artifacts*.path, run.artifacts*.size, "$run"].join(' ')`)
		run := c.Claim(c.Platform)
		equal(c.t, "the parameters", run.Parameters[0].Value+" "+run.Parameters[1].Value+" "+run.Parameters[2].Value, "1.10 true 2 é")
		c.Complete(run, success, c.Fleet.Store("app", "handle"))
		b.answer("ended").returns("pending null null [] " + run.Id +
			" platform release 1 completed SUCCESS true true https://jenkins.example/1/ [app] [6] platform/release #1 (SUCCESS)")
	},

	"a wait warns once at 10 minutes, and ends at 24 hours": func(c *cell) {
		b := c.start(release).logs("is run")
		b.advance(10*time.Minute-time.Millisecond).logsTimes("WARNING", 0)
		b.advance(time.Millisecond).logsTimes("WARNING", 1)
		b.advance(24*time.Hour-10*time.Minute-time.Millisecond).goesOn().logsTimes("WARNING", 1)
		b.advance(time.Millisecond).fails("varroa.build: TIMEOUT: ", "24 hours")
	},

	"a trigger and its wait outlast the mite": func(c *cell) {
		c.Mite.Stop()
		b := c.start(release).logs("starting").advance(59 * time.Second)
		c.Mite.Start()
		b.logs("is run")
		c.Mite.Stop()
		b.advance(time.Hour)
		c.Complete(c.Claim(c.Platform), success)
		c.Mite.Start()
		b.returns("platform/release #1 (SUCCESS)")
		equal(c.t, "the number of runs", len(c.Runs(c.Platform)), 1)
	},

	"failures read step, code and text": func(c *cell) {
		c.Export(false)
		c.start(release).fails("varroa.build: " + ungranted)
		c.start(`varroa.lastSuccessful(tenant: 'platform', job: 'release')`).fails("varroa.lastSuccessful: " + ungranted)
		c.start(`varroa.lock(tenant: 'platform', name: 'deploy-prod') { echo 'ran' }`).fails("varroa.lock: "+ungranted).logsTimes("ran\n", 0)
		c.start(`varroa.lock('a/b') {}`).fails("varroa.lock: INVALID_NAME: ")
		c.start(`varroa.build(job: 'other', wait: false).tenant`).returns("payments")
		c.start(`new dev.varroa.RunHandle(this, [runId: 'none', buildNumber: 1]).refresh()`).fails("refresh: NOT_FOUND: ")
		c.Mite.Stop()
		c.start(release).logs("starting").advance(time.Minute).fails("varroa.build: UNAVAILABLE: the mite did not answer")
	},

	"mistakes in the options are named": func(c *cell) {
		for script, want := range map[string]string{
			`varroa.build(tenant: 'platform')`:                 "the option 'job' is required",
			`varroa.build(job: 'x', parameters: [])`:           "there is no option 'parameters'; the options are tenant, job, params, wait, propagate",
			`varroa.build(job: 'x', wait: 'no')`:               "the option 'wait' takes true or false, not 'no'",
			`varroa.build(job: 'x', params: [a: null])`:        "the parameter 'a' must be text",
			`varroa.lock(name: 'a', timeout: -1) {}`:           "the option 'timeout' takes a number of seconds",
			`varroa.lock(name: 'a', limit: 0) {}`:              "the option 'limit' takes a count from 1",
			`varroa.lock(name: 'a', also: [[n: 'b']]) {}`:      "there is no option 'n'",
			`varroa.lock(name: 'a', priority: 3e9 as long) {}`: "priority",
		} {
			c.start(script).fails("varroa.", ": INVALID_ARGUMENT: ", want)
		}
	},

	"a build passes its own parameters on": func(c *cell) {
		c.next.Parameters = map[string]any{"VARROA_RUN_ID": c.Start(c.Payments, "deploy").Id, "DRY_RUN": false}
		c.start(`varroa.build(tenant: 'platform', job: 'release', params: params, wait: false).state`).returns("pending")
		equal(c.t, "the parameters", parametersOf(c.Claim(c.Platform)), "DRY_RUN=false")
	},

	"a summary goes on the calling run": func(c *cell) {
		c.start(`varroa.summary("deployed ${1 + 1}\nsecond line"); varroa.summary(null)`).returns("null")
		equal(c.t, "the summary", c.Runs(c.Payments)[0].Summary, "deployed 2")
	},
}

func parametersOf(run *pb.Run) string {
	var pairs []string
	for _, p := range run.Parameters {
		pairs = append(pairs, p.Name+"="+p.Value)
	}
	return strings.Join(pairs, " ")
}
