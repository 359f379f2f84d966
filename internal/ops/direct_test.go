package ops

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// scriptedConn answers with each code in turn, and repeats the last.
type scriptedConn struct {
	grpc.ClientConnInterface
	codes []pb.Code
	calls int
}

func (c *scriptedConn) Invoke(context.Context, string, any, any, ...grpc.CallOption) error {
	code := c.codes[min(c.calls, len(c.codes)-1)]
	c.calls++
	if code == pb.Code_CODE_UNSPECIFIED {
		return nil
	}
	return refusal.Err(&pb.Refusal{Code: code, RetryAfterMs: 2000})
}

func TestDirectRetriesAsTheClientDoes(t *testing.T) {
	for name, c := range map[string]struct {
		codes []pb.Code
		calls int
		want  error
	}{
		"a passing refusal": {[]pb.Code{pb.Code_CODE_THROTTLED, pb.Code_CODE_NOT_READY, pb.Code_CODE_UNSPECIFIED}, 3, nil},
		"a lasting one":     {[]pb.Code{pb.Code_CODE_THROTTLED}, 5, client.ErrThrottled},
		"a final one":       {[]pb.Code{pb.Code_CODE_NOT_FOUND}, 1, client.ErrNotFound},
		"a forgotten key":   {[]pb.Code{pb.Code_CODE_STALE_REQUEST}, 1, client.ErrUnavailable},
	} {
		synctest.Test(t, func(t *testing.T) {
			script := &scriptedConn{codes: c.codes}
			recorder := pb.NewRecorderServiceClient(retryingConn{typedConn: typedConn{script}, timeout: 9 * time.Second})
			_, err := recorder.Thaw(t.Context(), &pb.ThawRequest{Key: &pb.RequestKey{Stamp: 1}})
			if !errors.Is(err, c.want) || script.calls != c.calls {
				t.Errorf("%s: got %v after %d calls, want %v after %d", name, err, script.calls, c.want, c.calls)
			}
		})
	}
}
