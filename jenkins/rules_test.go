//go:build groovy

package jenkins_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi/testjenkins"
	"github.com/varroa-fleet/recorder/internal/cell/mite/builds"
	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

var ruleCases = map[string]func(*cell){
	"the stand-ins hold pipelines to the rules of Jenkins": func(c *cell) {
		c.start(`def kept = new Object()`).fails("unexpected: java.io.NotSerializableException")
		c.start(`@com.cloudbees.groovy.cps.NonCPS def plain() { echo 'x' }; plain()`).fails("unexpected: ", "the step echo was called from @NonCPS")
		c.start(`@com.cloudbees.groovy.cps.NonCPS def plain() { varroa.summary('x') }; plain()`).fails("unexpected: ", "varroa.summary was called from @NonCPS")
	},

	"the stand-ins interrupt, fall through and count as Jenkins does": func(c *cell) {
		c.start(`parallel(failFast: true, older: { input 'a' }, younger: { try { input 'b' } finally { input 'cleanup' } })`).
			logs("input: a").logs("input: b").abort().fails("aborted").logsTimes("input: cleanup", 1)
		c.start(`timeout(time: 1, unit: 'SECONDS') { try { input 'work' } finally { input 'cleanup' } }`).logs("input: work").
			advance(time.Second).logs("input: cleanup").goesOn().advance(time.Minute).fails("timed out")
		b := c.start(`varroa.echo('fell through'); withEnv(['A=b']) { input 'count' }`).logs("fell through").logs("input: count")
		equal(c.t, "the number of flow nodes", b.advance(0).flowNodes, 6)
	},

	"the tenant never comes from the script": func(c *cell) {
		theirs := c.Start(c.Platform, "release")
		c.next.Parameters = map[string]any{"VARROA_RUN_ID": theirs.Id}
		c.start(`
env.JOB_NAME = 'platform/release'
currentBuild = [fullProjectName: 'platform/release']
withEnv(['VARROA_TENANT=platform', 'VARROA_MITE_URL=nowhere']) { varroa.lock('a') { varroa.lock.tenant } }`).returns("payments")
		c.start(`dev.varroa.Mite.send('report', [state: 'completed', result: 'SUCCESS']).message`).returns("a pipeline cannot make the call report")
	},

	"a triggered build calls as its run": func(c *cell) {
		run := c.Start(c.Payments, "deploy")
		c.next.Parameters = map[string]any{"VARROA_RUN_ID": run.Id}
		c.start(hold).logs("input: held")
		c.ExpectLock(c.Payments, "a", "held "+run.Id)
	},

	"a mite with the jenkins driver knows the build, also after a restart": func(c *cell) {
		ci := testjenkins.Start(c.t)
		ci.AddJob(c.next.Job)
		c.Mite.Stop()
		c.Mite.Config.Builds = builds.Config{Driver: builds.Jenkins, JenkinsURL: ci.URL, JenkinsUser: ci.User, JenkinsTokenFile: ci.TokenFile, Poll: 50 * time.Millisecond}
		c.Mite.Start()
		ci.Begin(c.next.Job, nil)
		b := c.start(`varroa.lock('a') { varroa.build(tenant: 'platform', job: 'release'); varroa.summary('built'); input 'held' }`).logs(" is run ")
		theirs := c.Claim(c.Platform)
		c.Mite.Stop()
		c.Mite.Start()
		c.Complete(theirs, pb.RunResult_RUN_RESULT_SUCCESS)
		b.logs("input: held")
		runs := c.Runs(c.Payments)
		equal(c.t, "the number of runs", len(runs), 1)
		equal(c.t, "the summary", runs[0].Summary, "built")
		c.ExpectLock(c.Payments, "a", "held "+runs[0].Id)
		ci.Finish(c.next.Job, 1, "ABORTED")
		c.AwaitLock(c.Payments, "a")
		b.advance(time.Minute).fails("varroa.lock: LOCK_LOST: ")
	},

	"a token file may be saved in any way": func(c *cell) {
		token := c.Mite.Token()
		for _, content := range []string{"\ufeff" + token + "\r\n\r\n", "\xff\xfe" + strings.Join(strings.Split(token+"\r\n", ""), "\x00") + "\x00"} {
			mitetest.Check(c.t, os.WriteFile(c.Mite.Config.TokenFile, []byte(content), 0o600))
			c.start(`varroa.summary('x')`).returns("null")
		}
		c.next.Controller["VARROA_MITE_TOKEN_FILE"] += ".other"
		mitetest.Check(c.t, os.WriteFile(c.next.Controller["VARROA_MITE_TOKEN_FILE"], []byte("wrong"), 0o600))
		c.start(`varroa.summary('x')`).fails("varroa.summary: UNAUTHENTICATED: ")
	},

	"the budgets have their variables, defaults and warnings": func(c *cell) {
		const show = `varroa.summary('x'); varroa.summary('y'); "${dev.varroa.Budgets.connectMs()} ${dev.varroa.Budgets.readMs()}"`
		c.start(show).returns("1000 10000").logsTimes("WARNING", 0)
		c.next.Controller["VARROA_CROSSTENANT_CONNECT_TIMEOUT_MS"] = "2000"
		c.next.Controller["VARROA_CROSSTENANT_READ_TIMEOUT_MS"] = "9000"
		c.start(show).returns("2000 9000").logsTimes("WARNING: VARROA_CROSSTENANT_MITE_TIMEOUT_MS (9000 ms) is not shorter", 1)
		c.next.Controller["VARROA_CROSSTENANT_READ_TIMEOUT_MS"] = "9s"
		c.start(show).fails(`varroa.summary: INVALID_ARGUMENT: VARROA_CROSSTENANT_READ_TIMEOUT_MS is "9s"`)
	},

	"an answer that is late, or not a mite's, is UNAVAILABLE": func(c *cell) {
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				<-r.Context().Done()
			}
			http.Error(w, "<html>", http.StatusNotFound)
		}))
		c.t.Cleanup(other.Close)
		c.next.Controller["VARROA_MITE_URL"] = other.URL + "/"
		c.start(release).logs("starting").advance(time.Minute).fails("varroa.build: UNAVAILABLE: ", "check VARROA_MITE_URL")
		c.next.Controller["VARROA_CROSSTENANT_READ_TIMEOUT_MS"] = "50"
		c.start(`varroa.lastSuccessful(job: 'x')`).logs("WARNING").advance(time.Minute).fails("varroa.lastSuccessful: UNAVAILABLE: ", "Read timed out")
	},
}
