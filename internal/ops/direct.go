package ops

import (
	"context"
	"errors"
	"iter"
	"time"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Direct is Ops for a program that connects with the person's own credentials, as varroactl does. It adds the
// operations that have no REST route. Those act as the client itself, so a node must never offer them to others.
type Direct struct {
	Ops
	session
	client *client.Client
}

// session is the part of the client that outlasts one request, and has no result to turn into a view.
type session interface {
	Acquire(ctx context.Context, name string, opts ...client.Option) (*client.Lock, error)
	Reserve(ctx context.Context, name string, length time.Duration, opts ...client.Option) (client.Reservation, error)
	Lead(ctx context.Context, name, value string, work func(context.Context, uint64) error, opts ...client.Option) error
	LocksAt(context.Context, client.LockFilter) (entries []*pb.LockEntry, revision uint64, err error)
	Watch(ctx context.Context, filter client.LockFilter, after uint64) iter.Seq2[*pb.LockEvent, error]
	Observe(ctx context.Context, name string, opts ...client.Option) iter.Seq2[client.Leader, error]
	Close() error
}

// Connect returns the operations of the caller in cfg, which must have a CallTimeout. Close them afterwards.
func Connect(cfg client.Config) (Direct, error) {
	c, err := client.New(cfg)
	if err != nil {
		return Direct{}, err
	}
	caller := &pb.Caller{Tenant: cfg.Tenant, Cell: cfg.Cell, Instance: cfg.Instance}
	conn := retryingConn{typedConn{c.Conn()}, c, cfg.CallTimeout}
	return Direct{Ops{caller, pb.NewRecorderServiceClient(conn), c.NewKey, c.Cluster().Status}, c, c}, nil
}

// retryingConn also retries THROTTLED and NOT_READY, as the client's own methods do. A node passes those on instead.
type retryingConn struct {
	typedConn
	client  *client.Client
	timeout time.Duration
}

func (c retryingConn) Invoke(ctx context.Context, method string, in, out any, opts ...grpc.CallOption) (err error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	if write, ok := in.(interface{ GetKey() *pb.RequestKey }); ok && write.GetKey().Stamp == 0 {
		// A key's stamp comes from a node, and the client has reached none yet. Without one the write may count as stale.
		if _, err := c.client.WhoAmI(ctx); errors.Is(err, client.ErrUnavailable) {
			return err
		}
		write.GetKey().Stamp = c.client.NewKey().Stamp
	}
	backoff := pace.Fixed(100 * time.Millisecond)
	for range pace.Retry(ctx, backoff) {
		err = c.typedConn.Invoke(ctx, method, in, out, opts...)
		if !errors.Is(err, client.ErrThrottled) && !errors.Is(err, client.ErrNotReady) {
			break
		}
		backoff.AtLeast(time.Duration(RefusalOf(err).RetryAfterMs) * time.Millisecond)
	}
	if RefusalOf(err).GetCode() == pb.Code_CODE_STALE_REQUEST {
		// That code is internal to the protocol, and an earlier attempt may have taken effect.
		return refused(refusal.Unavailable("the recorder no longer remembers whether the call took effect; " +
			"check before you repeat it"))
	}
	return err
}
