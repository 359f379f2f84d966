package api

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/web/strictjson"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// maxBody leaves room for a report with all the artifacts that a run may have.
	maxBody = 2 << 20
	// maxRequestID leaves room for the run's id in front.
	maxRequestID = 128
)

// identified is part of a request that may be sent more than once.
type identified struct {
	RequestID string `json:"requestId" jsonschema:"Up to 128 bytes, unique within the calling run, and the same in every repeat."`
}

// longPoll is part of a request whose answer may be held back.
type longPoll struct {
	WaitMs *uint32 `json:"waitMs,omitempty" jsonschema:"How long to hold the answer back. The default, and the most, is what the budgets allow: 7500 with theirs."`
}

// bodyCheck looks at a body before it is decoded.
type bodyCheck func([]byte) *pb.Refusal

// withBody reads the body as JSON whatever its content type, since curl -d calls it a form.
func withBody[B any](handle func(*call, *B) (reply, *pb.Refusal), checks ...bodyCheck) handler {
	return func(c *call) (reply, *pb.Refusal) {
		body, r := decodeBody[B](c, checks)
		if r != nil {
			return reply{}, r
		}
		return handle(c, &body)
	}
}

func decodeBody[B any](c *call, checks []bodyCheck) (body B, r *pb.Refusal) {
	data, err := io.ReadAll(io.LimitReader(c.request.Body, largeBody+1))
	if len(data) > largeBody {
		defer c.bodyPlace.leave()
		if r := c.bodyPlace.chargeTo(c.place.holder); r != nil {
			return body, r
		}
		data, err = io.ReadAll(io.MultiReader(bytes.NewReader(data), c.request.Body))
	}
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return body, refusal.Invalid("the body is past the limit of 2 MiB")
	}
	if err != nil {
		return body, refusal.Invalid("cannot read the body: %v", err)
	}
	for _, check := range checks {
		if r := check(data); r != nil {
			return body, r
		}
	}
	return strictjson.Decode[B](data)
}

// parseQuery refuses a name that it does not know: a misspelt tenant would mean the caller's own.
func parseQuery(what, query string, known ...string) (url.Values, *pb.Refusal) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return nil, refusal.Invalid("the %s is malformed: %v", what, err)
	}
	for name, given := range values {
		switch {
		case !slices.Contains(known, name):
			return nil, refusal.Invalid("the %s has %.100q; it takes only %s", what, name, strings.Join(known, ", "))
		case len(given) > 1:
			return nil, refusal.Invalid("the %s has %s twice", what, name)
		}
	}
	return values, nil
}

func (c *call) query(known ...string) (url.Values, *pb.Refusal) {
	return parseQuery("query", c.request.URL.RawQuery, known...)
}

func checkRequestID(id string) *pb.Refusal { return limits.CheckLine("requestId", id, maxRequestID) }

func checkRunID(id string) *pb.Refusal { return limits.CheckLine("run id", id, limits.Name) }
