//go:build groovy

package jenkins_test

var shapeCases = map[string]func(*cell){
	"a job's name may come first": func(c *cell) {
		c.next.Jobs = []string{c.Payments + "/release"}
		b := c.start(`varroa.build('release').result`).logs(" is run ")
		c.Complete(c.Claim(c.Payments), success)
		b.returns("SUCCESS").logsTimes("Scheduling project", 0)
		c.start(`varroa.lastSuccessful("${'release'}").buildNumber`).returns("1")
		c.start(`varroa.build('release', tenant: 'platform', wait: false).tenant`).returns("platform")
	},

	"a lock's name may come first": func(c *cell) {
		c.start(`varroa.lock('x', timeout: 300) { varroa.lock.name }`).returns("x").logsTimes("by Jenkins", 0)
		c.start(`varroa.lock('deploy-prod', tenant: 'platform') {
    varroa.setLockValue('deploy-prod', 'v1', tenant: 'platform')
    varroa.setLockValue('deploy-prod', value: varroa.lockValue('deploy-prod', tenant: 'platform') + '.1')
}`).returns("null")
		equal(c.t, "the value", c.value(c.Platform, "deploy-prod"), "v1.1")
	},

	"a summary's text may have its name": func(c *cell) {
		c.start(`varroa.summary(text: "took ${1 + 1}")`).returns("null")
		equal(c.t, "the summary", c.Runs(c.Payments)[0].Summary, "took 2")
	},

	"any other shape of a call fails by name": func(c *cell) {
		const handle = `new dev.varroa.RunHandle(this, [runId: 'none', buildNumber: 1])`
		for script, want := range map[string]string{
			`varroa.build()`:                     "varroa.build: INVALID_ARGUMENT: the option 'job' is required",
			`varroa.build(null)`:                 "varroa.build: INVALID_ARGUMENT: the option 'job' is required",
			`varroa.build('platform', 'x')`:      "varroa.build: INVALID_ARGUMENT: only 'job' may be given without a name",
			`varroa.build('x', job: 'y')`:        "varroa.build: INVALID_ARGUMENT: the option 'job' is given twice",
			`varroa.build(job: 'x') {}`:          "varroa.build: INVALID_ARGUMENT: this step takes no block",
			`varroa.build(['x'])`:                "varroa.build: INVALID_ARGUMENT: the option 'job' takes text",
			`varroa.lock('x')`:                   "varroa.lock: INVALID_ARGUMENT: this step needs a block",
			`varroa.lock(name: 'x')`:             "varroa.lock: INVALID_ARGUMENT: this step needs a block",
			`varroa.lock {}`:                     "varroa.lock: INVALID_ARGUMENT: the option 'name' is required",
			`varroa.lock('x', 300) {}`:           "varroa.lock: INVALID_ARGUMENT: only 'name' may be given without",
			`varroa.lock(resource: 'x') {}`:      "varroa.lock: INVALID_ARGUMENT: there is no option 'resource'",
			`varroa.lockValue()`:                 "varroa.lockValue: INVALID_ARGUMENT: the option 'name' is required",
			`varroa.setLockValue('a', 'b', 'c')`: "varroa.setLockValue: INVALID_ARGUMENT: only 'name' and 'value' may",
			`varroa.summary('a', 'b')`:           "varroa.summary: INVALID_ARGUMENT: this step takes one argument",
			`varroa.summary { 'a' }`:             "varroa.summary: INVALID_ARGUMENT: this step takes no block",
			handle + `.copyArtifact()`:           "copyArtifact: INVALID_ARGUMENT: the option 'path' is required",
			handle + `.cancel(why: 'x')`:         "cancel: INVALID_ARGUMENT: there is no option 'why'",
		} {
			c.start(script).fails(want)
		}
	},
}
