package web

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/varroa-fleet/recorder/internal/refusal"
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

func refuse(w http.ResponseWriter, r *pb.Refusal) { refuseWith(w, statusOf(r.Code), r) }

func refuseWith(w http.ResponseWriter, status int, r *pb.Refusal) {
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="varroa"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", strconv.Itoa(max(1, int(r.RetryAfterMs+999)/1000)))
	}
	answer(w, status, Refusal{refusal.Name(r.Code), r.Message})
}

func statusOf(code pb.Code) int {
	switch code {
	case pb.Code_CODE_INVALID_NAME, pb.Code_CODE_INVALID_ARGUMENT:
		return http.StatusBadRequest
	case pb.Code_CODE_UNAUTHENTICATED:
		return http.StatusUnauthorized
	case pb.Code_CODE_PERMISSION_DENIED, pb.Code_CODE_CROSS_TENANT, pb.Code_CODE_FENCED:
		return http.StatusForbidden
	case pb.Code_CODE_NOT_FOUND:
		return http.StatusNotFound
	case pb.Code_CODE_TOO_SLOW:
		return http.StatusGone
	case pb.Code_CODE_THROTTLED:
		return http.StatusTooManyRequests
	case pb.Code_CODE_UNAVAILABLE, pb.Code_CODE_NOT_READY:
		return http.StatusServiceUnavailable
	case pb.Code_CODE_INTERNAL, pb.Code_CODE_UNSPECIFIED:
		return http.StatusInternalServerError
	default:
		return http.StatusConflict
	}
}
