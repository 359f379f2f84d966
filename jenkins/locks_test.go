//go:build groovy

package jenkins_test

import (
	"context"
	"fmt"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// hold stays in its block until it is answered.
	hold     = `varroa.lock(name: 'a') { input 'held' }`
	holdProd = `varroa.lock(tenant: 'platform', name: 'deploy-prod') { try { input 'held' } finally { input 'stopping' } }`
)

var lockCases = map[string]func(*cell){
	"a block waits for its lock, and gives its value": func(c *cell) {
		release := c.Hold(c.Payments, "a")
		b := c.start(`varroa.lock(name: 'a', note: 'v2') { echo 'ran'; return 42 }`).logs("(position 1)")
		equal(c.t, "the note", c.ExpectLock(c.Payments, "a", "held other", "waiting "+c.run())[1].Note, "v2")
		b.advance(100*time.Hour).logsTimes("ran\n", 0).logsTimes("waiting for", 1)
		release()
		b.returns("42")
		c.ExpectLock(c.Payments, "a")
	},

	"a failure and an abort release": func(c *cell) {
		c.start(`varroa.lock('a') { error 'broken' }`).fails("broken")
		c.ExpectLock(c.Payments, "a")
		holder := c.start(hold).logs("input: held")
		run := c.run()
		c.start(hold).logs("waiting").abort().fails("aborted")
		c.ExpectLock(c.Payments, "a", "held "+run)
		holder.abort().fails("aborted")
		c.ExpectLock(c.Payments, "a")
	},

	"a timeout names the holder, and leaves nothing": func(c *cell) {
		c.Hold(c.Payments, "a")
		b := c.start(`varroa.lock(name: 'a', timeout: 300) {}`).logs("waiting")
		b.advance(300*time.Second - time.Millisecond).goesOn()
		b.advance(time.Millisecond).fails("varroa.lock: TIMEOUT: ", "run other")
		c.start(`varroa.lock(name: 'a', timeout: 0) {}`).fails("varroa.lock: TIMEOUT: ", "run other")
		c.ExpectLock(c.Payments, "a", "held other")
	},

	"holds and waits name their build and its agent": func(c *cell) {
		c.start(`withEnv(['NODE_NAME=rig 7+é']) { varroa.lock('a') { input 'held' } }`).logs("input: held")
		c.start(`withEnv(['NODE_NAME=' + 'x' * 100000]) { varroa.lock('a') {} }`).
			logs("waiting for a: ").logs(`host "rig 7+é"`).logs("job https://jenkins.example/1/")
		waiter := c.Locks(c.Payments, "a")[1].Terms.GetHolder()
		equal(c.t, "the waiter's link", waiter.GetLink(), "https://jenkins.example/2/")
		equal(c.t, "the waiter's host", waiter.GetHost(), client.LocalHolder().Host)
	},

	"varroa.lock is right in each branch, and null outside": func(c *cell) {
		b := c.start(`
def show = { where -> echo "$where: ${varroa.lock.name} ${varroa.lock.tenant} ${varroa.lock.token} ${env.VARROA_LOCK_TOKEN}" }
show('before')
parallel(
    left: { varroa.lock(name: 'a "$b" =é') { input 'left'; show('left') } },
    right: { varroa.lock(name: 'deploy-prod', tenant: 'platform') { input 'right'; varroa.lock('inner') { show('inner') }; show('right') } },
    outside: { input 'outside'; show('outside') })
show('after')`).logs("input: left").logs("input: right")
		left, right := c.Locks(c.Payments, `a "$b" =é`)[0].Token, c.Locks(c.Platform, "deploy-prod")[0].Token
		b.answer("outside").logs("outside: null null null null")
		b.answer("left").logs(fmt.Sprintf(`left: a "$b" =é payments %d %[1]d`, left))
		b.answer("right").logs("inner: inner payments ").logs(fmt.Sprintf("right: deploy-prod platform %d %[1]d", right))
		b.returns("null").logs("before: null null null null").logs("after: null null null null")
	},

	"branches of one build exclude each other": func(c *cell) {
		b := c.start(`def work = { varroa.lock('a') { input 'held' } }; parallel(one: work, two: work)`).logs("waiting").logs("input: held")
		c.ExpectLock(c.Payments, "a", "held "+c.run(), "waiting "+c.run())
		b.logsTimes("input: held", 1).answer("held").returns("null").logsTimes("input: held", 2)
	},

	"nested blocks re-enter, and cannot deadlock": func(c *cell) {
		b := c.start(`
varroa.lock(name: 'a', also: ['b', [tenant: 'platform', name: 'deploy-prod']]) {
    def outer = varroa.lock.token
    assert varroa.lock('b') { varroa.lock.token } == outer
    varroa.lock(name: 'a', also: ['wider']) { input 'inner' }
    varroa.lock('c') {}
}`).logs("input: inner")
		c.ExpectLock(c.Payments, "b", "held "+c.run())
		c.ExpectLock(c.Platform, "deploy-prod", "held "+c.run())
		rival := c.start(`varroa.lock('c') { varroa.lock('a') { 'got it' } }`).logs("waiting for a")
		b.advance(time.Minute).goesOn().answer("inner").fails("varroa.lock: DEADLOCK: ")
		rival.returns("got it")
	},

	"white space around a name is dropped": func(c *cell) {
		c.start(`varroa.lock(name: ' my rig\n', also: ['db\u00a0', [name: '\tdns']]) { input "in <${varroa.lock.name}>" }`).logs("input: in <my rig>")
		for _, name := range []string{"my rig", "db", "dns"} {
			c.ExpectLock(c.Payments, name, "held "+c.run())
		}
		c.start(`varroa.lock(' ') {}`).fails("varroa.lock: INVALID_NAME: ")
	},

	"the other options reach the recorder": func(c *cell) {
		c.start(`varroa.lock(name: 's', shared: true, priority: -3, freeOnExpiry: true) { varroa.lock(name: 'c', limit: '2') { input 'held' } }`).logs("input: held")
		s := c.Locks(c.Payments, "s")[0]
		equal(c.t, "the options", fmt.Sprint(s.Shared, s.Priority, s.FreeOnExpiry, s.TtlMs, c.Locks(c.Payments, "c")[0].Limit), "true -3 true 360000 2")
	},

	"a waiter keeps its place while the mite is away": func(c *cell) {
		release := c.Hold(c.Payments, "a")
		first := c.start(hold).logs("(position 1)")
		second := c.start(hold).logs("(position 2)")
		c.Mite.Stop()
		first.logs("UNAVAILABLE").advance(4 * time.Minute).away(func() {
			c.Mite.Start()
			release()
			second.logs("(position 1)")
		}).logs("input: held")
		c.Mite.Stop()
		second.logs("UNAVAILABLE").advance(5 * time.Minute).advance(time.Minute).fails("varroa.lock: UNAVAILABLE: ").logs("may stay blocked")
	},

	"a waiter that was displaced queues again": func(c *cell) {
		release := c.Hold(c.Payments, "a")
		b := c.start(hold).logs("(position 1)").away(func() {
			c.Place(c.Payments, &pb.TenantSlot{Name: c.Payments, Standby: true})
			release()
			c.ExpectLock(c.Payments, "a")
			release = c.Hold(c.Payments, "a")
			c.Place(c.Payments, &pb.TenantSlot{Name: c.Payments})
		})
		c.AwaitLock(c.Payments, "a", "held other", "waiting "+c.run())
		release()
		b.logs("input: held")
	},

	"a cell with no placement keeps polling": func(c *cell) {
		c.Mite.Stop()
		c.Mite.Config.Cell += "-new"
		c.Mite.Start()
		c.start(`varroa.lock(name: 'a', timeout: 1) {}`).logs("NOT_READY").advance(time.Second).fails("varroa.lock: TIMEOUT: ", "NOT_READY")
		b := c.start(hold).logs("NOT_READY").advance(time.Hour)
		c.Place(c.Mite.Config.Cell, &pb.TenantSlot{Name: c.Payments})
		b.logs("input: held")
	},

	"a lasting refusal fails the wait": func(c *cell) {
		c.Hold(c.Payments, "a")
		b := c.start(hold).logs("waiting")
		_, err := c.Admin.EndRun(context.Background(), c.run(), pb.RunResult_RUN_RESULT_ABORTED, client.Force())
		mitetest.Check(c.t, err)
		b.fails("varroa.lock: RUN_ENDED: ")
		c.Place(c.Payments, &pb.TenantSlot{Name: c.Payments, Standby: true})
		c.start(hold).fails("varroa.lock: NOT_HOME: ")
		c.next.Job = c.Platform + "/release"
		c.start(hold).fails("varroa.lock: FENCED: ")
	},
}

// stopsOn checks that the block is stopped, and that the lock is released only after it has.
func stopsOn(c *cell, state, failure string, lose func()) {
	b := c.start(holdProd).logs("input: held").advance(time.Minute).logsTimes("stopping", 0)
	lose()
	b.advance(10 * time.Second).logs("input: stopping")
	c.ExpectLock(c.Platform, "deploy-prod", state+" "+c.run())
	b.answer("stopping").fails("varroa.lock: " + failure)
	c.ExpectLock(c.Platform, "deploy-prod")
}

var watchdogCases = map[string]func(*cell){
	"a revoked grant stops the block": func(c *cell) { stopsOn(c, "held", ungranted, func() { c.Export(false) }) },

	"a fenced cell stops the block": func(c *cell) {
		stopsOn(c, "held", "FENCED: ", func() { c.Place(c.Payments, &pb.TenantSlot{Name: "search"}) })
	},

	"an interrupted run stops the block": func(c *cell) {
		stopsOn(c, "releasing", "LOCK_LOST: ", func() {
			_, err := c.Admin.InterruptRun(context.Background(), c.run())
			mitetest.Check(c.t, err)
		})
	},

	"five minutes unconfirmed stop the block": func(c *cell) {
		b := c.start(holdProd).logs("input: held").advance(4 * time.Minute).advance(4 * time.Minute)
		c.Mite.Stop()
		b.advance(5*time.Minute-time.Millisecond).advance(0).logsTimes("stopping", 0)
		b.advance(time.Millisecond).logs("input: stopping")
		c.Mite.Start()
		b.answer("stopping").fails("varroa.lock: LOCK_LOST: ", "5 minutes", "UNAVAILABLE")
		c.ExpectLock(c.Platform, "deploy-prod")
	},

	"a block goes on after a restart if its lock is confirmed": func(c *cell) {
		b := c.start(hold).logs("input: held")
		b.away(func() { b.advance(330 * time.Second) }).advance(0).answer("held").returns("null")
	},

	"a loss that the watchdog missed still fails the step": func(c *cell) {
		b := c.start(hold).logs("input: held")
		_, err := c.Admin.EndRun(context.Background(), c.run(), pb.RunResult_RUN_RESULT_ABORTED, client.Force())
		mitetest.Check(c.t, err)
		b.answer("held").fails("varroa.lock: LOCK_LOST: a was lost before its block ended")
	},
}
