package api_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	"github.com/varroa-fleet/recorder/internal/limits"
)

const (
	valueOfA = "/v1/lock/value?name=a"
	lost     = "varroa.setLockValue: LOCK_LOST: "
	invalid  = "varroa.setLockValue: INVALID_ARGUMENT: "
)

// setA sets the value of the lock a. The value is JSON.
func (b *build) setA(requestID string, token uint64, value string) answer {
	return b.post("/v1/lock/value", `{"requestId":%q,"name":"a","token":%d,"value":%s}`, requestID, token, value)
}

var valueCases = map[string]func(*testing.T, *mitetest.World){
	"a value outlasts its hold, and a late copy does not bring an old one back": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		b.get(valueOfA).is(200, `"value":""}`)
		token := b.post("/v1/lock", takeA).is(200).Token
		b.setA("v1", token, `"one"`).is(200)
		b.setA("v2", token, `"two"`).is(200)
		b.setA("v1", token, `"one"`).is(200)
		b.get(valueOfA).is(200, `"value":"two"`)
		b.setA("v1", token, `"three"`).is(200) // no copy, although it has that id
		b.post("/v1/lock/release", release1).is(200)
		next := b.sibling(2)
		equal(t, "the writer's token", next.get(valueOfA).is(200, `"value":"three"`, `"updated":"2`).Token, token)
		next.setA("v1", next.post("/v1/lock", takeA).is(200).Token, `""`).is(200)
		b.get(valueOfA).is(200, `"value":""}`)
	},

	"only the build with the exclusive hold writes": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		token := b.post("/v1/lock", takeA).is(200).Token
		b.setA("v1", token, `"kept"`).is(200)
		b.sibling(2).setA("v1", token, `"another build's"`).fails(409, lost)
		b.post("/v1/lock/release", release1).is(200)
		b.setA("v2", token, `"a former holder's"`).fails(409, lost)
		shared := b.post("/v1/lock", `{"requestId":"2","name":"a","shared":true}`).is(200).Token
		b.setA("v3", shared, `"a shared holder's"`).fails(409, lost).is(409, "exclusive")
		b.get(valueOfA).is(200, `"value":"kept"`)
	},

	"another tenant's value takes an export": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		const theirs = "/v1/lock/value?tenant=platform&name=deploy-prod"
		const set = `{"requestId":"v%d","tenant":"platform","name":"deploy-prod","token":%d,"value":"1.4.0"}`
		token := b.post("/v1/lock", takeProd).is(200).Token
		b.post("/v1/lock/value", set, 1, token).is(200)
		b.get(theirs).is(200, `"value":"1.4.0"`)
		b.get("/v1/lock/value?name=deploy-prod").is(200, `"value":""`)
		w.Export(false)
		b.get(theirs).fails(403, "varroa.lockValue: CROSS_TENANT: ")
		b.post("/v1/lock/value", set, 2, token).fails(403, "varroa.setLockValue: CROSS_TENANT: ")
	},

	"any text of 64 KiB fits, and a bad request changes nothing": func(t *testing.T, w *mitetest.World) {
		b := start(t, w)
		token := b.post("/v1/lock", takeA).is(200).Token
		value := "\"$a\" \\ud800 \r\n é \ufffd \U0001F41D"
		value += strings.Repeat("\x00", limits.Value-len(value)) // six bytes each in JSON
		quoted, err := json.Marshal(value)
		mitetest.Check(t, err)
		b.setA("v1", token, string(quoted)).is(200)
		for bad, cause := range map[string]string{
			`"x` + string(quoted[1:]): "65537 bytes; the limit is 64 KiB",
			`null`:                    "must be a JSON string",
			`1.10`:                    "must be a JSON string",
			`"\ud83d"`:                "surrogate",
			"\"\xff\"":                "not UTF-8",
		} {
			b.setA("v2", token, bad).fails(400, invalid).is(400, cause)
		}
		b.post("/v1/lock/value", `{"requestId":"v2","name":"a","token":%d}`, token).fails(400, invalid+"the field value is required")
		b.setA("v2", 0, `"x"`).fails(400, invalid)
		b.post("/v1/lock/value", `{"requestId":"v2","name":"x/a","token":1,"value":""}`).fails(400, "varroa.setLockValue: INVALID_NAME: ")
		b.get("/v1/lock/value?name=x/a").fails(400, "varroa.lockValue: INVALID_NAME: ")
		b.get(valueOfA+"&owner=x").fails(400, "varroa.lockValue: INVALID_ARGUMENT: ")
		b.get(valueOfA+"&tenant=%FF").fails(400, "varroa.lockValue: INVALID_")
		equal(t, "that the value is intact", b.get(valueOfA).is(200).Value == value, true)
	},
}
