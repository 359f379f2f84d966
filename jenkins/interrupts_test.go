//go:build groovy

package jenkins_test

import (
	"os"
	"path/filepath"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

const (
	withRollback = `try { input 'deploying' } finally { input 'rolling back'; echo 'rolled back' }`
	swallowing   = `catchError { input 'deploying' }; input 'going on'; echo 'went on'`
)

var interruptCases = map[string]func(*cell){
	"an abort interrupts a block once, and its rollback is renewed": func(c *cell) {
		calls := c.spy()
		b := c.start(`varroa.lock('a') { varroa.lock('b') { ` + withRollback + ` } }`).logs("input: deploying")
		b.abort().logs("input: rolling back").advance(0)
		before := len(calls.to("/v1/lock/renew"))
		b.advance(4 * time.Minute).advance(4 * time.Minute).goesOn()
		equal(c.t, "the number of renews", len(calls.to("/v1/lock/renew"))-before, 4)
		c.ExpectLock(c.Payments, "a", "held "+c.run())
		b.answer("rolling back").fails("aborted").logs("rolled back")
		c.ExpectLock(c.Payments, "")
	},

	"a timeout and a failing sibling interrupt a block once": func(c *cell) {
		b := c.start(`timeout(time: 1, unit: 'MINUTES') { varroa.lock('a') { ` + withRollback + ` } }`).logs("input: deploying")
		b.advance(time.Minute).logs("input: rolling back").advance(59 * time.Second).goesOn()
		b.answer("rolling back").fails("timed out").logs("rolled back")
		b = c.start(`parallel(failFast: true, a: { varroa.lock('a') { ` + withRollback + ` } }, b: { input 'b'; error 'broken' })`)
		b.logs("input: deploying").answer("b").logs("input: rolling back").advance(time.Minute).goesOn()
		b.answer("rolling back").fails("broken").logs("rolled back")
		c.ExpectLock(c.Payments, "")
	},

	"a lost lock stops even a rollback": func(c *cell) {
		b := c.start(ofPlatform(`name: 'deploy-prod'`, withRollback)).logs("input: deploying").abort().logs("input: rolling back")
		c.Export(false)
		b.advance(time.Minute).fails("varroa.lock: "+ungranted).logsTimes("rolled back", 0)
	},

	"catchError in a block does not hide an abort": func(c *cell) {
		b := c.start(`varroa.lock('a') { ` + swallowing + ` }`).logs("input: deploying").abort().logs("input: going on")
		b.advance(time.Minute).answer("going on").fails("aborted").logs("went on")
	},

	"catchError in a block does not hide a lost lock": func(c *cell) {
		b := c.start(ofPlatform(`name: 'deploy-prod'`, swallowing)).logs("input: deploying")
		strict := c.start(`varroa.lock('a') { catchError(catchInterruptions: false) { input 'deploying' }; echo 'went on' }`)
		strict.logs("input: deploying")
		c.Mite.Stop()
		b.advance(5*time.Minute).logs("input: going on").logsTimes("interrupting the block of ", 1)
		strict.advance(5 * time.Minute)
		c.Mite.Start()
		c.ExpectLock(c.Platform, "deploy-prod", "held "+c.Runs(c.Payments)[1].Id)
		b.answer("going on").fails("varroa.lock: LOCK_LOST: ")
		strict.fails("varroa.lock: LOCK_LOST: ").logsTimes("went on", 0)
	},

	"catchError in an inner block does not hide the loss of an outer lock": func(c *cell) {
		var builds []*build
		for i, inner := range []string{`name: 'deploy-prod', tenant: 'platform', shared: true`, `'other'`} {
			block := `varroa.lock(` + inner + `) { ` + swallowing + ` }; echo 'published'`
			builds = append(builds, c.start(ofPlatform(`name: 'deploy-prod', shared: true`, block)))
			builds[i].logs("input: deploying")
		}
		c.Export(false)
		for _, b := range builds {
			b.advance(time.Minute).logs("input: going on").answer("going on")
			b.fails("varroa.lock: "+ungranted).logsTimes("published", 0).logs("went on")
		}
		c.start(`varroa.lock('a') { varroa.lock('b') { varroa.lock('b', also: ['a']) { 'intact' } } }`).returns("intact")
	},
}

var restartCases = map[string]func(*cell){
	"a crash after the mite's answer starts no second build": func(c *cell) {
		c.next.CrashAfter = "build"
		c.start(`varroa.build(tenant: 'platform', job: 'release', wait: false).buildNumber`).returns("1").logs("Resuming")
		equal(c.t, "the number of runs", len(c.Runs(c.Platform)), 1)
	},

	"a crash after a grant does not queue the build behind itself": func(c *cell) {
		c.next.CrashAfter = "lock"
		c.start(`varroa.lock(name: 'a', timeout: 0) { 'ran' }`).returns("ran").logs("Resuming")
		c.ExpectLock(c.Payments, "a")
	},

	"a block goes on after a pause of an hour, through which its hold has lasted": func(c *cell) {
		b := c.start(`varroa.lock('a') { sh 'touch began; until [ -e go ]; do sleep 0.05; done; touch ended'; input 'after' }`)
		exists := func(name string) {
			cluster.Eventually(c.t, func() error { _, err := os.Stat(filepath.Join(c.next.Workspace, name)); return err })
		}
		exists("began")
		b.away(func() {
			mitetest.Check(c.t, os.WriteFile(filepath.Join(c.next.Workspace, "go"), nil, 0o600))
			exists("ended")
			b.advance(time.Hour).logsTimes("input: after", 0)
		})
		b.logs("input: after").advance(0).answer("after").returns("null")
	},
}
