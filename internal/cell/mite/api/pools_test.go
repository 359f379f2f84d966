package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// lockOfPlatform asks for a lock or a pool of the tenant platform, with more fields in JSON.
func (b *build) lockOfPlatform(requestID, fields string, args ...any) answer {
	return b.post("/v1/lock", `{"requestId":%q,"tenant":"platform",%s}`, requestID, fmt.Sprintf(fields, args...))
}

func (a answer) memberNames() string {
	var names []string
	for _, m := range a.Members {
		names = append(names, m.Name)
	}
	return strings.Join(names, ",")
}

var poolCases = map[string]func(*testing.T, *mitetest.World){
	"members come through a gateway, and are then a plain hold": func(t *testing.T, w *mitetest.World) {
		w.Rigs()
		w.Mite.UseGateway()
		b := start(t, w)
		const two = `"pool":"rigs","quantity":2,"selector":"!gpu"`
		grant := b.lockOfPlatform("1", two).is(200, `"state":"held","name":"rig-1"`)
		equal(t, "the members", grant.memberNames(), "rig-1,rig-2")
		equal(t, "the property", grant.Members[0].Properties["text"], mitetest.Awkward)
		w.Mite.Stop()
		w.Mite.Start()
		b.connect()
		equal(t, "the repeat's answer", b.lockOfPlatform("1", two).text, grant.text)
		b.post("/v1/lock/renew", "%s", grant.Hold).is(200)

		inner := b.lockOfPlatform("2", `"name":"rig-2","within":[%s]`, grant.Hold).is(200, `"reentered":true`)
		equal(t, "the re-entry's members", inner.memberNames(), "rig-2")
		b.lockOfPlatform("3", `"pool":"rigs","within":[%s]`, grant.Hold).is(200, `[{"name":"rig-3","properties":{}}]`)

		rival := b.sibling(2)
		rival.lockOfPlatform("1", `"pool":"rigs","waitMs":0`).is(202, `"position":1`)
		rival.post("/v1/lock/release", release1).is(200, `"ending":"withdrawn"`)
		rival.lockOfPlatform("2", `"pool":"rigs","waitMs":0`).is(202, `"position":1`)
		b.post("/v1/lock/release", release1).is(200, `"ending":"released"`)
		equal(t, "the rival's members", rival.lockOfPlatform("2", `"pool":"rigs"`).is(200).memberNames(), "rig-1")
		w.ExpectLock(w.Platform, "rig-2")
	},

	"a bad request for a pool names its field, and takes nothing": func(t *testing.T, w *mitetest.World) {
		w.Rigs()
		b := start(t, w)
		for fields, cause := range map[string]string{
			`"pool":"rigs","name":"a"`:            "either name or pool",
			`"pool":"rigs","also":[{"name":"a"}]`: "either also or pool",
			`"name":"a","quantity":1`:             "quantity and selector are for a pool",
			`"name":"a","selector":"gpu"`:         "quantity and selector are for a pool",
			`"pool":"rigs","quantity":0`:          "quantity must be from 1 to 16, not 0",
			`"pool":"rigs","quantity":17`:         "quantity must be from 1 to 16, not 17",
			`"pool":"rigs","quantity":4`:          "could never grant",
			`"pool":"rigs","selector":"a || b"`:   "selector is not valid",
			`"pool":"rigs","shared":true`:         "leave out shared",
			`"name":"a","maxHold":"0"`:            "maxHold must be",
			`"name":"a","maxHold":"-5s"`:          "maxHold must be",
			`"name":"a","maxHold":"soon"`:         "maxHold must be",
		} {
			b.lockOfPlatform("1", "%s", fields).fails(400, "varroa.lock: INVALID_ARGUMENT: ").is(400, cause)
		}
		b.lockOfPlatform("1", `"pool":""`).fails(400, "varroa.lock: INVALID_NAME: ")
		b.lockOfPlatform("1", `"note":"x"`).fails(400, "varroa.lock: INVALID_NAME: ").is(400, "give name or pool")
		w.ExpectLock(w.Platform, "")
	},

	"a hold in its last lease is not extended, and is still a hold": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		grant := b.post("/v1/lock", `{"requestId":"1","name":"a","maxHold":"5m"}`).is(200, `"until":"2`)
		equal(t, "that the lease is cut short", grant.LeaseMs <= 300_000, true)
		b.post("/v1/lock/renew", "%s", grant.Hold).is(429, `"ending":"max_hold"`, "5m0s (maxHold)")
		b.setA("v1", grant.Token, `"late"`).is(200)
		b.sibling(2).setA("v1", grant.Token, `"another build's"`).fails(409, lost)
		b.post("/v1/lock", `{"requestId":"2","name":"a","also":[{"name":"b"}],"maxHold":"5m","within":[%s]}`, grant.Hold).
			is(200, `"hold":{"name":"b"`)
	},

	"a pipeline that counts on the default lease gets no shorter one": func(t *testing.T, w *mitetest.World) {
		w.Rigs(&pb.LockPolicy{Locks: []string{"short"}, MaxHoldMs: 300_000},
			&pb.LockPolicy{Locks: []string{"long"}, MaxHoldMs: 3_600_000})
		b := start(t, w)
		b.lockOfPlatform("1", `"name":"short"`).fails(400, "varroa.lock: INVALID_ARGUMENT: the owner's maxHold")
		b.post("/v1/lock/release", release1).is(200, `"ending":"released"`)
		b.lockOfPlatform("2", `"name":"long"`).is(200, `"leaseMs":360000`)
		grant := b.lockOfPlatform("3", `"name":"short","leaseMs":360000`).is(200)
		b.lockOfPlatform("4", `"name":"short","within":[%s]`, grant.Hold).is(200, `"reentered":true`)
	},
}
