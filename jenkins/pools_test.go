//go:build groovy

package jenkins_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// ofPlatform is a block whose options name a lock or a pool of the tenant platform.
func ofPlatform(options, block string) string {
	return "varroa.lock(tenant: 'platform', " + options + ") { " + block + " }"
}

const untilStopped = `try { input 'held' } finally { input 'stopping' }`

var poolCases = map[string]func(*cell){
	"the guide's example gets its member through a gateway": func(c *cell) {
		c.Rigs()
		c.Mite.Stop()
		c.Mite.UseGateway()
		c.Mite.Start()
		script := "#!/bin/sh\necho \"on $*\"\n"
		mitetest.Check(c.t, os.WriteFile(c.next.Workspace+"/run-tests", []byte(script), 0o700))
		c.start(c.example("### Pools\n")).returns("null").logs("holding rig-1, rig-2 of pool platform/rigs with token").
			logs("rig-2 has the port 2").logs("on rig-1,rig-2")
		c.ExpectLock(c.Platform, "")
	},

	"properties stay text, in Groovy and in a shell": func(c *cell) {
		c.Rigs()
		const show = `
assert env.VARROA_LOCK_NAME == 'rig-1' && varroa.lock.members[0].properties.empty == ''
assert env.VARROA_LOCK_MEMBERS.matches('[ -~]+') && !env.VARROA_LOCK_MEMBERS.contains('$')
def inShell = sh(script: 'printf %s "$VARROA_LOCK_MEMBERS" | jq -j ".[0].properties.text"', returnStdout: true)
assert restored(varroa.lock).members[0].properties.text == inShell
inShell`
		c.start(ofPlatform(`pool: 'rigs'`, show)).returns(mitetest.Awkward)
		c.start(ofPlatform(`name: 'rig-1'`, show)).returns(mitetest.Awkward)
		c.start(`[varroa.lock.members, varroa.lock(name: 'a', also: ['b']) { env.VARROA_LOCK_NAMES + env.VARROA_LOCK_MEMBERS }]`).
			returns(`[null, a,b[]]`)
	},

	"a selector is text or a map": func(c *cell) {
		c.Rigs()
		for selector, want := range map[string]string{
			`'gpu'`: "rig-3", `[gpu: true]`: "rig-3", `[gpu: "${'true'}"]`: "rig-3", `'gpu!=true'`: "rig-1", `[:]`: "rig-1",
		} {
			c.start(ofPlatform("pool: 'rigs', selector: "+selector, "varroa.lock.name")).returns(want)
		}
	},

	"pools and their members nest, and have values": func(c *cell) {
		c.Rigs()
		b := c.start(`
def show = { echo "${env.VARROA_LOCK_NAMES} ${varroa.lock.members.collect { it.properties.port }}." }
varroa.lock(tenant: 'platform', pool: 'rigs', quantity: '2') {
    def outer = varroa.lock.token
    varroa.lock(tenant: 'platform', name: 'rig-2') { show(); assert varroa.lock.token == outer }
    varroa.lock('plain') { show() }
    varroa.lock(tenant: 'platform', pool: 'rigs') {
        show()
        varroa.lock(tenant: 'platform', name: 'other', also: ['rig-2']) { show() }
        for (String name : ['rig-1', 'rig-2', 'rig-3']) { varroa.setLockValue(name, "of $name") }
        input 'inner'
        varroa.lock(tenant: 'platform', pool: 'rigs') {}
    }
}`).logs("input: inner").logs("rig-2 [2].").logs("plain [].").logs("rig-3 [null].").logs("other,rig-2 [2].")
		for _, name := range []string{"rig-1", "rig-2", "rig-3"} {
			equal(c.t, "the value", c.value(c.Platform, name), "of "+name)
		}
		b.advance(4 * time.Minute).advance(4 * time.Minute).goesOn().answer("inner").fails("varroa.lock: DEADLOCK: ")
		c.ExpectLock(c.Platform, "")
	},

	"a pool's waiter and holder outlast restarts, and a wait can be given up": func(c *cell) {
		c.Rigs()
		release := c.Hold(c.Platform, "rig-3")
		const gpu = `pool: 'rigs', selector: 'gpu'`
		b := c.start(ofPlatform(gpu, `input 'held'; varroa.lock.name`)).logs("waiting for pool platform/rigs: ")
		run := c.run()
		c.start(ofPlatform(gpu, "")).logs("(position 2)").abort().fails("aborted")
		c.start(ofPlatform(gpu+", timeout: 9", "")).logs("(position 2)").advance(9 * time.Second).fails("varroa.lock: TIMEOUT: ")
		c.start(ofPlatform(gpu+", timeout: 0", "")).fails("varroa.lock: TIMEOUT: ")
		c.ExpectLock(c.Platform, "rigs", "waiting "+run)
		restart := func() {
			c.Mite.Stop()
			b.advance(4 * time.Minute)
			c.Mite.Start()
		}
		b.away(func() { release(); restart() }).logs("input: held")
		b.away(restart).advance(0).advance(4 * time.Minute).goesOn()
		c.ExpectLock(c.Platform, "rig-3", "held "+run)
		b.answer("held").returns("rig-3")
		c.ExpectLock(c.Platform, "")
	},

	"bad options and a policy's refusal are named": func(c *cell) {
		c.Rigs(&pb.LockPolicy{Locks: []string{"*"}, MaxPriority: new(int32(10))})
		for options, cause := range map[string]string{
			`pool: 'rigs', name: 'a'`:             "either 'name' or 'pool'",
			`pool: 'rigs', also: ['a']`:           "either also or pool",
			`quantity: 2`:                         "'name' is required, or else 'pool'",
			`name: 'a', quantity: 2`:              "quantity and selector are for a pool",
			`pool: 'rigs', quantity: 0`:           "'quantity' takes a count from 1",
			`pool: 'rigs', quantity: 17`:          "quantity must be from 1 to 16",
			`pool: 'rigs', selector: 'a && b'`:    "selector is not valid",
			`pool: 'rigs', selector: ['gpu']`:     "'selector' takes text or a map",
			`pool: 'rigs', selector: [a: 'b,c']`:  "in the option 'selector', the label 'a'",
			`pool: 'rigs', selector: ['a!': 'b']`: "in the option 'selector', the label 'a!'",
			`pool: 'rigs', selector: [a: null]`:   "in the option 'selector', the label 'a'",
			`name: 'a', maxHold: 0`:               "maxHold must be a duration",
			`pool: 'rigs', priority: 11`:          "maxPriority: 10",
			`name: 'a', priority: 11`:             "maxPriority: 10",
		} {
			c.start(ofPlatform(options, "")).fails("varroa.lock: INVALID_ARGUMENT: ", cause)
		}
		c.ExpectLock(c.Platform, "")
	},

	"a mite that knows no pools is named as the cause": func(c *cell) {
		older := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			message, _ := json.Marshal(`the body is not what this call takes: unknown field "pool"`)
			_, _ = io.WriteString(w, `{"code":"INVALID_ARGUMENT","message":`+string(message)+`}`)
		}))
		c.t.Cleanup(older.Close)
		c.next.Controller["VARROA_MITE_URL"] = older.URL
		c.start(`varroa.lock(pool: 'rigs') {}`).fails("varroa.lock: UPGRADE_PENDING: ", "upgrade the mite", `"pool"`)
	},

	"properties that no program could be given are warned of": func(c *cell) {
		pool := &pb.Pool{Name: "large"}
		for _, name := range strings.Split("abcdefghijklmnop", "") {
			pool.Members = append(pool.Members,
				&pb.PoolMember{Name: name, Properties: map[string]string{"text": strings.Repeat("é", 2000)}})
		}
		team := &pb.TeamSpec{Locks: &pb.LockRules{Pools: []*pb.Pool{pool}}}
		_, err := c.Admin.Apply(c.t.Context(), &pb.Object{Name: c.Payments, Spec: &pb.Object_Team{Team: team}})
		mitetest.Check(c.t, err)
		c.start(`varroa.lock(pool: 'large', quantity: 8) { sh 'true' }`).returns("null").logsTimes("WARNING", 0)
		c.start(`varroa.lock(pool: 'large', quantity: 16) { varroa.lock.members.size() }`).returns("16").
			logs("WARNING: the members' properties take VARROA_LOCK_MEMBERS past 128 KiB")
	},
}

var maxHoldCases = map[string]func(*cell){
	"maxHold stops the block a minute before its limit": func(c *cell) {
		b := c.start(`varroa.lock(name: 'a', maxHold: '5m') { ` + untilStopped + ` }`).logs("input: held").logs("at most (maxHold)")
		b.advance(3*time.Minute).advance(0).logsTimes("stopping", 0).advance(time.Minute).logs("input: stopping")
		c.ExpectLock(c.Payments, "a", "held "+c.run())
		b.answer("stopping").fails("varroa.lock: LOCK_LOST: a is about to reach its limit: ", "5m0s (maxHold)")
		c.ExpectLock(c.Payments, "a")
	},

	"an owner's short maxHold stops a block that is cut off": func(c *cell) {
		c.Rigs(&pb.LockPolicy{Locks: []string{"rig-*"}, MaxHoldMs: 150_000})
		b := c.start(ofPlatform(`pool: 'rigs'`, untilStopped)).logs("input: held")
		c.Mite.Stop()
		b.advance(time.Minute).advance(0).logsTimes("stopping", 0).advance(40 * time.Second).logs("input: stopping")
		c.Mite.Start()
		b.answer("stopping").fails("varroa.lock: LOCK_LOST: pool platform/rigs is about to reach its limit: maxHold left")
		c.ExpectLock(c.Platform, "")
	},

	"a block with a distant limit is renewed, and a re-entry has none of its own": func(c *cell) {
		b := c.start(`varroa.lock(name: 'a', maxHold: 7200) { varroa.lock(name: 'a', maxHold: 1) { input 'held' } }`).
			logs("input: held").logs("WARNING: maxHold has no effect here")
		equal(c.t, "the limit", c.Locks(c.Payments, "a")[0].Terms.GetMaxHoldMs(), 7_200_000)
		b.advance(4 * time.Minute).advance(4 * time.Minute).answer("held").returns("null")
	},
}
