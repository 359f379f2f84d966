package api

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

type reply struct {
	status int
	body   any
}

func done(body any) (reply, *pb.Refusal) { return reply{http.StatusOK, body}, nil }

// notYet tells the caller to send the same request again.
func notYet(body any) (reply, *pb.Refusal) { return reply{http.StatusAccepted, body}, nil }

func (r reply) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(r.status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // a shell can then cut a signed URL out as it is
	_ = encoder.Encode(r.body)
}

type failure struct {
	Error   string `json:"error" jsonschema:"<step>: <code>: <message>"`
	Code    string `json:"code"`
	Message string `json:"message"`
	Ending  string `json:"ending,omitempty" jsonschema:"How the hold or wait ended. After lapsed or displaced, a waiter may start again under a new requestId."`
}

func refuse(w http.ResponseWriter, step string, r *pb.Refusal) {
	code := refusal.Name(r.Code)
	body := failure{Error: step + ": " + code + ": " + r.Message, Code: code, Message: r.Message}
	if r.Ending != pb.Ending_ENDING_UNSPECIFIED {
		body.Ending = endingName(r.Ending)
	}
	refusal.Advise(w.Header(), r)
	reply{refusal.HTTPStatus(r.Code), body}.write(w)
}

func endingName(ending pb.Ending) string {
	return strings.ToLower(strings.TrimPrefix(ending.String(), "ENDING_"))
}
