package web

import (
	"encoding/json"
	"net/http"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Refusal is the body of every answer of the API that is not a success.
type Refusal struct {
	Code    string `json:"code" jsonschema:"the recorder's code, such as NOT_RELEASING; decide by this"`
	Message string `json:"message" jsonschema:"for people; it may change"`
}

func answer[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller has gone
}

func refuse(w http.ResponseWriter, r *pb.Refusal) {
	if r.Code == pb.Code_CODE_THROTTLED && r.Ending == pb.Ending_ENDING_MAX_HOLD {
		// HTTP clients repeat a 429 by themselves, and no later renew of this hold can succeed.
		answer(w, http.StatusConflict, Refusal{"MAX_HOLD", r.Message})
		return
	}
	refuseWith(w, refusal.HTTPStatus(r.Code), r)
}

func refuseWith(w http.ResponseWriter, status int, r *pb.Refusal) {
	refusal.Advise(w.Header(), r)
	answer(w, status, Refusal{refusal.Name(r.Code), r.Message})
}
