package api

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/web/strictjson"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

type lockValue struct {
	lockName
	Value   string     `json:"value" jsonschema:"Empty if the lock has none."`
	Token   uint64     `json:"token,omitempty" jsonschema:"The token of the hold that wrote the value."`
	Updated *time.Time `json:"updated,omitempty"`
}

func (s *server) getValue(c *call) (reply, *pb.Refusal) {
	query, r := c.query("name", "tenant")
	lock := &pb.LockName{Owner: query.Get("tenant"), Name: query.Get("name")}
	w, r := s.identify(c, r, limits.CheckLock(lock))
	if r != nil {
		return reply{}, r
	}
	lock.Owner = cmp.Or(lock.Owner, w.tenant)
	response, err := s.Cell.Recorder.GetValue(c.ctx, &pb.GetValueRequest{Caller: s.as(w), Lock: lock})
	if err != nil {
		return reply{}, refusal.From(err)
	}
	answer := lockValue{lockName: lockName{lock.Name, lock.Owner}}
	if value := response.Value; value != nil {
		answer.Value, answer.Token, answer.Updated = value.Value, value.Token, new(value.Updated.AsTime())
	}
	return done(answer)
}

type setValueRequest struct {
	hold
	identified
	Value string `json:"value" jsonschema:"Up to 64 KiB of UTF-8. An empty one deletes the value."`
}

func (s *server) setValue(c *call, body *setValueRequest) (reply, *pb.Refusal) {
	w, r := s.identify(c,
		limits.CheckLockName(body.Name), checkRequestID(body.RequestID), limits.CheckValue(body.Value))
	if r != nil {
		return reply{}, r
	}
	body.Tenant = cmp.Or(body.Tenant, w.tenant)
	hold := body.of(w)
	// A write names no run, so the recorder would take it from any build of this tenant and cell that knows the token.
	// A renew does name one. A token never passes to another run, so nothing can slip in between the two calls.
	if _, r := s.renewHold(c, w, hold); !stillHeld(r) {
		return reply{}, r
	}
	req := &pb.SetValueRequest{Caller: s.as(w), Lock: hold.Lock, Token: hold.Token, Value: body.Value}
	// The recorder answers a known id with the first outcome. Another write under that id must not pass for done.
	id := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %d %s",
		w.scoped(body.RequestID), body.Tenant, body.Name, body.Token, body.Value))
	_, r = keyed(s, hex.EncodeToString(id[:]), func(key *pb.RequestKey) (*pb.SetValueResponse, error) {
		req.Key = key
		return s.Cell.Recorder.SetValue(c.ctx, req)
	})
	if r != nil {
		return reply{}, r
	}
	return done(recorded{})
}

// checkExact refuses a body whose text would not be stored as it was sent.
func checkExact(body []byte) *pb.Refusal {
	text, _ := plaintext.Decode(body) // it may be UTF-16, and the decoder reports what is no text
	return strictjson.CheckSurrogates([]byte(text))
}
