//go:build groovy

package jenkins_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/fsm/objects"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// share puts both tenants on the cell, with some jobs.
func (c *cell) share() {
	c.replace(&pb.TenantSlot{Name: c.Payments}, &pb.TenantSlot{Name: c.Platform})
	c.next.Jobs = strings.Fields(c.Names("payments/test payments/sub/lint platform/release seed"))
}

// replace gives the cell other tenants. The restart keeps its mite from answering for the old ones.
func (c *cell) replace(tenants ...*pb.TenantSlot) {
	c.Mite.Stop()
	c.Place(c.Mite.Config.Cell, tenants...)
	c.Mite.Start()
}

// split spreads Payments over two slots, and returns a job of each. The test plays the other slot.
func (c *cell) split() (here, there string) {
	slot := objects.HomeSlot("deploy", 2)
	c.Mite.Config.Cell += "-here"
	c.replace(&pb.TenantSlot{Name: c.Payments, Slot: slot, Slots: 2})
	c.Place(c.Payments, &pb.TenantSlot{Name: c.Payments, Slot: 1 - slot, Slots: 2})
	for i := 0; here == "" || there == ""; i++ {
		if job := fmt.Sprint("job-", i); objects.HomeSlot(job, 2) == slot {
			here = job
		} else {
			there = job
		}
	}
	c.next.Jobs = []string{c.Payments + "/" + here}
	return here, there
}

var coreBuildCases = map[string]func(*cell){
	"build refuses another tenant's job, however it is named": func(c *cell) {
		c.share()
		for _, name := range []string{
			"platform/release", "/platform/release", "../platform/release", "./sub/../../platform//release/",
			strings.ToUpper(c.Platform) + "/RELEASE", "seed", "/elsewhere/release", "../elsewhere/release",
		} {
			c.start(`build job: '`+name+`', wait: false`).fails("build: "+ungranted).logsTimes("Scheduling", 0)
		}
		c.start(`build "${'platform'}/release"`).fails("build: " + ungranted)
		c.start(`build("${'job'}": 'platform/release')`).fails("build: " + ungranted)
		c.next.Unreadable = c.Platform
		c.start(`build '../platform/release'`).fails("build: " + ungranted)
		equal(c.t, "the number of runs", len(c.Runs(c.Platform)), 0)
	},

	"build leaves a job of this cell to Jenkins": func(c *cell) {
		c.share()
		c.next.Jobs = append(c.next.Jobs, c.Names("payments/platform/release"))
		for name, want := range map[string]string{
			"test": "test", "TEST": "test", "sub/lint": "sub/lint", "payments/test": "test", "../payments/test": "test",
			"/" + strings.ToUpper(c.Payments) + "/test": "test", "platform/release": "platform/release",
		} {
			c.start(`build('` + name + `').fullProjectName`).returns("payments/" + want)
		}
		c.start(`def given = [job: 'test', quietPeriod: 5, parameters: [password(name: 'a', value: 'b')]]; build(given).given.is(given)`).
			returns("true")
		c.start(`build job: 'test', wait: false`).returns("null").logs("Scheduling project: payments/test")
		c.start(`build 'missing'`).fails("No item named missing found")
		c.start(`build '../../test'`).fails("No item named ../../test found")
		c.start(`build wait: false`).fails("No item named null found")
		c.start(`build 'test', wait: false`).fails("unexpected: ", "Expected named arguments")
		equal(c.t, "the number of runs", len(c.Runs(c.Payments)), 0)
	},

	"build from a branch of a multibranch project starts in that project": func(c *cell) {
		c.share()
		c.next.Job = c.Payments + "/app/main"
		c.next.Jobs = append(c.next.Jobs, c.Payments+"/app/PR-1", c.Payments+"/lib/feature%2Fa b+c")
		for name, want := range map[string]string{
			"pr-1": "app/PR-1", "../test": "test", "../lib/feature%2Fa b+c": "lib/feature%2Fa b+c", "payments/test": "test",
		} {
			c.start(`build('`+name+`').fullProjectName`).returns("payments/"+want).logsTimes("WARNING", 0)
		}
		c.start(`build '../../platform/release'`).fails("build: " + ungranted)
	},

	"pipelines keep their own uses of the name build": func(c *cell) {
		c.share()
		for script, want := range map[string]string{
			`def build = build job: 'test'; build.fullProjectName`:                                 "payments/test",
			`build = build job: 'test'; build.fullProjectName`:                                     "payments/test",
			`def build() { 'mine' }; build() + ' ' + build('test').fullProjectName`:                "mine payments/test",
			`build = { "my $it" }; build 'closure'`:                                                "my closure",
			`[1, 2].collect { build -> build * 2 }`:                                                "[2, 4]",
			`def b = { build 'test' }; b.delegate = this; b.resolveStrategy = 1; b().given`:        "test",
			`class Helper { def go(script) { script.build 'test' } }; new Helper().go(this).given`: "test",
		} {
			c.start(script).returns(want)
		}
	},

	"what a variable named build does break fails, and starts nothing": func(c *cell) {
		c.share()
		c.start(`build = 'text'; build 'test'`).fails("unexpected: ", "java.lang.String.call()")
		c.next.OtherVariables = []string{"build"}
		c.start(`build 'test'`).fails("build: CONFLICT: ", "vars/build.groovy").logsTimes("Scheduling", 0)
	},

	"build forwards a job to its home slot": func(c *cell) {
		here, there := c.split()
		c.start(`build '` + here + `'`).logs("Scheduling project")
		for _, name := range []string{there, "payments/" + there, "/" + strings.ToUpper(c.Payments) + "/" + there, "../payments/./" + there} {
			c.start(`build job: '`+name+`', wait: false`).returns("null").logsTimes("Scheduling", 0)
			equal(c.t, "the job", c.Claim(c.Payments).Job, there)
		}
		c.next.Jobs = []string{c.Payments + "/" + there + "/main"}
		c.start(`build job: '` + there + `', wait: false`).logs("Scheduling project")
		c.next.Jobs = []string{c.Payments + "/" + there}
		b := c.start(`def b = restored(build(job: '` + strings.ToUpper(there) + `', parameters: [string(name: 'A', value: "${1 + 1}"),
    booleanParam(name: 'B', value: true), [$class: 'TextParameterValue', name: 'C', value: 'c'], string(name: 'VARROA_RUN_ID', value: 'x')]))
[b.number, b.id, b.result, b.currentResult, b.fullProjectName, b.projectName, b.absoluteUrl].join(' ')`)
		run := c.Claim(c.Payments)
		equal(c.t, "the parameters", parametersOf(run), "A=2 B=true C=c")
		c.Complete(run, success)
		b.returns(fmt.Sprintf("5 5 SUCCESS SUCCESS payments/%s %[1]s https://jenkins.example/1/", there))
	},

	"a forwarded build ends as Jenkins's own does": func(c *cell) {
		_, there := c.split()
		for options, want := range map[string]string{"": "UNSTABLE false", ", propagate: false": "UNSTABLE"} {
			b := c.start(`try { build(job: '` + there + `'` + options + `).result } catch (e) { "$e.result $e.actualInterruption" }`)
			c.Complete(c.Claim(c.Payments), pb.RunResult_RUN_RESULT_UNSTABLE)
			b.returns(want)
		}
		b := c.start(`build(job: '` + there + `', waitForStart: true, wait: false).result`).logs(" is run ").advance(0).goesOn()
		c.Report(c.Claim(c.Payments), pb.RunState_RUN_STATE_RUNNING)
		b.returns("null")
	},

	"an abort cancels a forwarded build, and waits until it has stopped": func(c *cell) {
		_, there := c.split()
		b := c.start(`build '` + there + `'`).logs(" is run ")
		run := c.Claim(c.Payments)
		c.Report(run, pb.RunState_RUN_STATE_RUNNING)
		b.abort().logs("cancelled").advance(time.Minute).goesOn()
		equal(c.t, "the canceller", c.Runs(c.Payments)[0].Cancellation.GetBy().GetTenant(), c.Payments)
		c.Complete(run, pb.RunResult_RUN_RESULT_ABORTED)
		b.fails("aborted")
		c.spy("/cancel")
		c.start(`build '` + there + `'`).logs(" is run ").abort().fails("aborted").logs("WARNING: ").logs("UPGRADE_PENDING")
	},

	"what cannot be forwarded is refused by name": func(c *cell) {
		_, there := c.split()
		for options, cause := range map[string]string{
			`parameters: [password(name: 'P', value: 'secret')]`:                 "the parameter 'P'",
			`parameters: [[$class: 'RunParameterValue', name: 'R', runId: 'x']]`: "the parameter 'R'",
			`parameters: 'A=b'`: "'parameters' takes a list",
			`quietPeriod: 60`:   "quietPeriod",
			`params: [:]`:       "there is no option 'params'",
		} {
			c.start(`build job: '`+there+`', `+options).fails("build: INVALID_ARGUMENT: ", cause)
		}
		equal(c.t, "the number of runs", len(c.Runs(c.Payments)), 0)
	},

	"with no mite, build stays in its top folder": func(c *cell) {
		c.share()
		c.Mite.Stop()
		c.next.KeepsTime = true
		c.start(`build('test').given`).advance(2 * time.Minute).returns("test").logs("WARNING")
		c.start(`build 'platform/release'`).advance(2*time.Minute).fails("build: UNAVAILABLE: ").logsTimes("Scheduling", 0)
	},

	"with an older mite, build is Jenkins's own": func(c *cell) {
		c.share()
		c.spy("/v1/job")
		c.start(`build('platform/release').given`).returns("platform/release").logs("WARNING").logs("upgrade the mite")
	},
}
