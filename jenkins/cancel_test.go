//go:build groovy

package jenkins_test

import (
	"fmt"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const fireAndForget = `def run = varroa.build(tenant: 'platform', job: 'release', wait: false); `

var cancelCases = map[string]func(*cell){
	"a pending run that is cancelled ends at once, in a new handle": func(c *cell) {
		c.start(fireAndForget + `def after = restored(run.cancel("no longer ${'needed'}"))
[run.state, run.cancelled, run.triggeredBy.tenant, after.state, after.result, after.waitingFor, after.cancel().result].join(' ')`).
			returns("pending null payments completed ABORTED null ABORTED")
		c.start(fireAndForget + `run.cancel().result`).returns("ABORTED")
	},

	"the guide's example cancels its run on a failure": func(c *cell) {
		c.start(c.example("### Cancelling a run\n")).fails("script returned exit code 127")
		run := c.Runs(c.Platform)[0]
		equal(c.t, "the result", run.Result, pb.RunResult_RUN_RESULT_ABORTED)
		equal(c.t, "the reason", run.Cancellation.GetReason(), "the tests did not pass")
	},

	"a started run that is cancelled says so until it has stopped": func(c *cell) {
		b := c.start(fireAndForget + `input 'started'
run = restored(run.cancel(reason: 'too "late" é'))
[run.state, run.cancelled.by.tenant, run.cancelled.reason, run.cancelled.at.size() > 0].join(' ')`)
		c.Report(c.Claim(c.Platform), pb.RunState_RUN_STATE_RUNNING)
		b.answer("started").returns(`running payments too "late" é true`)
	},

	"a mite that cannot cancel is named as the cause": func(c *cell) {
		c.spy("/cancel")
		c.start(fireAndForget+`run.cancel()`).fails("cancel: UPGRADE_PENDING: ", "upgrade the mite")
	},

	"a wait says why its run is pending, once for each reason": func(c *cell) {
		c.Place(c.Platform, &pb.TenantSlot{Name: "search"})
		b := c.start(release).logs("platform/release #1 is waiting: ").logs("Placement").advance(0).advance(0)
		b.logsTimes("is waiting: ", 1)
		c.start(fireAndForget + `run.refresh().waitingFor.contains('Placement')`).returns("true")
		c.Place(c.Platform, &pb.TenantSlot{Name: c.Platform})
		b.advance(0).advance(0).logsTimes("is waiting: ", 2)
	},

	"only a call that waits says so, with the holds around it": func(c *cell) {
		calls := c.spy()
		c.start(`varroa.lock('a') { ` + fireAndForget + `run.refresh().state }`).returns("pending")
		calls.await("/v1/build", " waiting=.")
		calls.await("/v1/runs/"+c.Claim(c.Platform).Id, " waiting=.")

		c.start(release).logs(" is run ")
		calls.await("/v1/build", " waiting=[].")
		calls.await("/v1/runs/"+c.Claim(c.Platform).Id, " waiting=[].")

		c.start(`varroa.lock('a b+') { varroa.lock('a b+') { ` + release + ` } }`).logs(" is run ")
		holds := fmt.Sprintf(` waiting=[{"name":"a b+","tenant":%q,"token":%d}].`, c.Payments, c.Locks(c.Payments, "a b+")[0].Token)
		calls.await("/v1/build", holds)
		calls.await("/v1/runs/"+c.Claim(c.Platform).Id, holds)
	},

	"a child that wants its waiting parent's lock gets DEADLOCK": func(c *cell) {
		parent := c.start(`varroa.lock('a') { varroa.build('child') }`).logs(" is run ")
		run := c.Claim(c.Payments)
		c.next.Job, c.next.Parameters = c.Payments+"/child", map[string]any{"VARROA_RUN_ID": run.Id}
		c.start(hold).fails("varroa.lock: DEADLOCK: ", run.Upstream.GetId())
		c.Complete(run, pb.RunResult_RUN_RESULT_FAILURE)
		parent.fails("varroa.build: FAILURE: ")
	},

	"an abort leaves the run of varroa.build alone": func(c *cell) {
		c.start(release).logs(" is run ").abort().fails("aborted")
		equal(c.t, "the run's state", c.Runs(c.Platform)[0].State, pb.RunState_RUN_STATE_PENDING)
	},
}
