//go:build groovy

package jenkins_test

import (
	"os"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
)

// value reads a lock's value past the library and the mite.
func (c *cell) value(owner, name string) string {
	value, err := c.Client(client.Config{Tenant: owner}).Value(c.t.Context(), name)
	mitetest.Check(c.t, err)
	return value.Text
}

var valueCases = map[string]func(*cell){
	"the guide's example deploys a version once": func(c *cell) {
		example := c.example("### Values\n")
		mitetest.Check(c.t, os.WriteFile(c.next.Workspace+"/deploy.sh", []byte("#!/bin/sh\necho deployed\n"), 0o700))
		c.start(example).returns("null").logsTimes("deployed\n", 1)
		c.start(example).returns("null").logsTimes("deployed\n", 0)
		equal(c.t, "the value", c.value(c.Platform, "deploy-prod"), "1.4.0")
	},

	"a value stays text": func(c *cell) {
		c.start(`
def name = 'a "$b" &=é'
def text = ' "q" \'$HOME\' ${x} \\n \\' + 'u0041 \r\n\t\0 é \u2028 🐝 \\'
assert varroa.lockValue(name) == null
varroa.lock(name) {
    for (String value : ['null', '{"a": 1}', '"\\\1\n' * 16384, '🐝' * 16384, text]) {
        varroa.setLockValue("$name", "$value")
        assert varroa.lockValue("$name") == value
    }
}
varroa.lockValue(name) == text`).returns("true")
		equal(c.t, "the value", c.value(c.Payments, `a "$b" &=é`), " \"q\" '$HOME' ${x} \\n \\u0041 \r\n\t\x00 é \u2028 🐝 \\")
		c.start(`varroa.lock('n') { varroa.setLockValue('n', 7); def was = varroa.lockValue('n'); varroa.setLockValue('n', ''); "$was ${varroa.lockValue('n')}" }`).
			returns("7 null")
	},

	"each lock of nested blocks is written under the hold that has it": func(c *cell) {
		c.start(`
varroa.lock(name: 'a', also: ['b', [tenant: 'platform', name: 'deploy-prod']]) {
    varroa.lock(name: 'a', also: ['wider']) {
        varroa.lock(name: 'b', also: ['wider']) {
            for (String name : ['a', 'b', 'wider', 'deploy-prod']) { varroa.setLockValue(name, "of $name") }
        }
    }
    varroa.lock('deploy-prod') { varroa.setLockValue(tenant: 'payments', name: 'deploy-prod', value: 'ours') }
    echo "inside: ${varroa.lockValue('deploy-prod')}"
}
echo "outside: ${varroa.lockValue('deploy-prod')}, ${varroa.lockValue(tenant: 'platform', name: 'deploy-prod')}"`).
			returns("null").logs("inside: of deploy-prod").logs("outside: ours, of deploy-prod")
		for _, name := range []string{"a", "b", "wider"} {
			equal(c.t, "the value", c.value(c.Payments, name), "of "+name)
		}
	},

	"a refused write names its cause, and changes nothing": func(c *cell) {
		c.start(`varroa.lock('a') { varroa.setLockValue('a', 'kept') }`).returns("null")
		for script, failure := range map[string]string{
			`varroa.setLockValue('a', 'x')`:                                          "LOCK_LOST: no varroa.lock block",
			`varroa.lock('b') { varroa.setLockValue('a', 'x') }`:                     "LOCK_LOST: no varroa.lock block",
			`varroa.lock(name: 'a', shared: true) { varroa.setLockValue('a', 'x') }`: "LOCK_LOST: the hold on",
			`varroa.lock('a') { varroa.setLockValue('payments/a', 'x') }`:            "INVALID_NAME: ",
			`varroa.lock('a') { varroa.setLockValue('a', null) }`:                    "INVALID_ARGUMENT: the option 'value' is required",
			`varroa.lock('a') { varroa.setLockValue('a', [1]) }`:                     "INVALID_ARGUMENT: the option 'value' takes text",
			`varroa.lock('a') { varroa.setLockValue('a', 'é' * 2000000) }`:           "INVALID_ARGUMENT: the value has 4000000 bytes",
			`varroa.lock('a') { varroa.setLockValue('a', '🐝'.substring(1)) }`:        `INVALID_ARGUMENT: in the body, \udc1d is half`,
			`varroa.lock(name: 'deploy-prod', also: [[tenant: 'platform', name: 'deploy-prod']]) {
				varroa.setLockValue('deploy-prod', 'x')
			}`: "INVALID_ARGUMENT: this call is inside several",
		} {
			c.start(script).fails("varroa.setLockValue: " + failure)
		}
		b := c.start(`varroa.lock('a') { input 'held'; varroa.setLockValue('a', 'late') }`).logs("input: held")
		_, err := c.Admin.InterruptRun(c.t.Context(), c.run())
		mitetest.Check(c.t, err)
		b.answer("held").fails("varroa.setLockValue: LOCK_LOST: ")
		equal(c.t, "the value", c.value(c.Payments, "a"), "kept")
	},
}
