package refusal

import (
	"net/http"
	"strconv"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// HTTPStatus returns the status with which the HTTP APIs answer a code.
func HTTPStatus(code pb.Code) int {
	switch code {
	case pb.Code_CODE_INVALID_NAME, pb.Code_CODE_INVALID_ARGUMENT:
		return http.StatusBadRequest
	case pb.Code_CODE_UNAUTHENTICATED:
		return http.StatusUnauthorized
	case pb.Code_CODE_PERMISSION_DENIED, pb.Code_CODE_CROSS_TENANT, pb.Code_CODE_FENCED, pb.Code_CODE_NOT_HOME:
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

// Advise sets the header that tells an HTTP caller how to do better, if the refusal has one.
func Advise(header http.Header, r *pb.Refusal) {
	switch HTTPStatus(r.Code) {
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", `Bearer realm="varroa"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		header.Set("Retry-After", strconv.Itoa(max(1, (int(r.RetryAfterMs)+999)/1000)))
	}
}
