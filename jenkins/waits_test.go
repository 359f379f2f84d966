//go:build groovy

package jenkins_test

import (
	"time"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// fewNodesAnHour is the most flow nodes that a wait may add to its build.
const fewNodesAnHour = 300

// waitsAnHour checks what an hour of waiting costs.
func (b *build) waitsAnHour(most int) *build {
	b.t.Helper()
	for range 6 {
		b.advance(10 * time.Minute)
	}
	b.t.Logf("%d flow nodes", b.flowNodes)
	if b.goesOn(); b.flowNodes > most {
		b.t.Fatalf("an hour's wait made %d flow nodes, want at most %d", b.flowNodes, most)
	}
	return b
}

var waitCases = map[string]func(*cell){
	"the head of a queue makes few flow nodes, and is quick": func(c *cell) {
		release := c.Hold(c.Payments, "a")
		c.next.KeepsTime = true
		b := c.start(hold).waitsAnHour(fewNodesAnHour)
		release()
		b.advance(5*time.Second).logsTimes("holding a", 1)
	},

	"the rest of a queue makes few flow nodes, and blocks nothing": func(c *cell) {
		c.Hold(c.Payments, "a")
		c.start(hold).logs("(position 1)")
		c.next.KeepsTime = true
		b := c.start(hold).waitsAnHour(fewNodesAnHour).logs("(position 2)")
		equal(c.t, "the time blocked", b.blockedMs, 0)
	},

	"a waiter does not block its build's other branches": func(c *cell) {
		release := c.Hold(c.Payments, "a")
		c.next.KeepsTime = true
		b := c.start(`parallel(waiter: { ` + hold + ` }, other: { input 'other' })`).waitsAnHour(760)
		equal(c.t, "the time blocked", b.blockedMs, 0)
		release()
		b.advance(5*time.Second).logsTimes("holding a", 1)
	},

	"a wait for a run makes few flow nodes": func(c *cell) {
		c.next.KeepsTime = true
		b := c.start(release).waitsAnHour(fewNodesAnHour)
		c.Complete(c.Claim(c.Platform), pb.RunResult_RUN_RESULT_SUCCESS)
		b.advance(15*time.Second).logsTimes("ended SUCCESS", 1)
	},

	"a hold makes a bounded number of flow nodes": func(c *cell) {
		c.next.KeepsTime = true
		c.start(hold).waitsAnHour(550).logs("input: held")
	},

	"a timeout is on time, wherever in the queue": func(c *cell) {
		c.Hold(c.Payments, "a")
		c.next.KeepsTime = true
		const timed = `def began = System.currentTimeMillis()
try { varroa.lock(name: 'a', timeout: 100.5) {} } catch (e) { echo "$e.message" }
System.currentTimeMillis() - began`
		head := c.start(timed).advance(time.Second).logs("(position 1)")
		c.start(timed).advance(2 * time.Minute).returns("100600").logs("TIMEOUT")
		head.advance(2 * time.Minute).returns("100600").logs("TIMEOUT")
	},

	"a long poll brings the grant, and fits in the read budget": func(c *cell) {
		release := c.Hold(c.Payments, "a")
		calls := c.spy()
		c.next.LongPolls = true
		c.next.Controller["VARROA_CROSSTENANT_READ_TIMEOUT_MS"] = "9500"
		b := c.start(`varroa.lock('a') { 'ran' }`)
		calls.await("/v1/lock", `"waitMs":7000`)
		release()
		b.returns("ran").logsTimes("UNAVAILABLE", 0)
	},
}
