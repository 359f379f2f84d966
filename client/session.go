package client

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/protocol/wire"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// attemptTimeout is how long one try may go unanswered before it is sent again.
	attemptTimeout = 3 * time.Second
	sweepInterval  = wire.Pulse / 2
	// silentSweeps is how many sweeps without a frame mark a connection as dead. Counting sweeps
	// instead of time keeps a pause of this process from condemning a healthy connection.
	silentSweeps = 8
)

var errSilent = errors.New("no answer for 2s")

// session is one connection to one node, and the stream on it that batches calls.
type session struct {
	address string
	conn    *grpc.ClientConn
	outbox  *wire.Outbox[*pb.Call]
	stamp   atomic.Uint64
	silence atomic.Int32

	mu      sync.Mutex
	lastID  uint64
	pending map[uint64]pendingCall
}

type pendingCall struct {
	reply    chan *pb.Reply // gets nil if the deadline passes or the route ends
	deadline time.Time
	via      *route
	acquire  bool
}

// replyChannels spares each call the making of one. A channel in it is empty.
var replyChannels = sync.Pool{New: func() any { return make(chan *pb.Reply, 1) }}

// runSession connects and serves calls until the connection fails, and returns why it did. Each
// session has a connection of its own, so that a black-holed one is never used again.
func runSession(ctx context.Context, address string, cfg *Config, onState func(*session, *pb.NodeState)) error {
	ctx, fail := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer fail(nil)

	dial, discard, err := dialAhead(ctx, address, cfg.Dial)
	if err != nil {
		return err
	}
	defer discard()
	conn, err := wire.Dial(address, dial, cfg.security(fail)...)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	s := &session{address: address, conn: conn, outbox: wire.NewOutbox[*pb.Call](), pending: map[uint64]pendingCall{}}
	running.Go(func() { s.sweep(ctx, fail) })

	stream, err := pb.NewRecorderServiceClient(conn).Session(ctx)
	if err == nil {
		running.Go(func() { s.send(ctx, stream) })
		err = s.receive(stream, onState)
	}
	fail(sessionError(err))
	return context.Cause(ctx)
}

// dialAhead opens a connection, and returns a dialer that hands it to gRPC. So the time that nameservers and proxies
// take does not count as the node's silence, and gRPC does not bury a dial error in its own wording.
func dialAhead(ctx context.Context, address string, dial wire.DialFunc) (_ wire.DialFunc, discard func(), err error) {
	if dial == nil {
		dial = wire.DialFromEnvironment
	}
	conn, err := wire.Connect(ctx, address, dial)
	if opErr, ok := err.(*net.OpError); ok { //nolint:errorlint // only this layer repeats the address
		return nil, nil, opErr.Err
	} else if err != nil {
		return nil, nil, err
	}
	var taken atomic.Bool
	discard = func() {
		if !taken.Swap(true) {
			_ = conn.Close()
		}
	}
	return func(ctx context.Context, address string) (net.Conn, error) {
		if !taken.Swap(true) {
			return conn, nil
		}
		return dial(ctx, address) // for a unary call, while the first connection drains
	}, discard, nil
}

func (s *session) send(ctx context.Context, stream pb.RecorderService_SessionClient) {
	frame := func(calls []*pb.Call) error { return stream.Send(&pb.SessionRequest{Calls: calls}) }
	for {
		select {
		case <-s.outbox.Ready():
			if s.outbox.Flush(frame) != nil {
				return // receive gets the reason
			}
		case <-ctx.Done():
			return
		}
	}
}

func (s *session) receive(stream pb.RecorderService_SessionClient, onState func(*session, *pb.NodeState)) error {
	for {
		frame, err := stream.Recv()
		if err != nil {
			return err
		}
		s.silence.Store(0)
		s.mu.Lock()
		for _, reply := range frame.Replies {
			if call, ok := s.pending[reply.Id]; ok {
				delete(s.pending, reply.Id)
				call.reply <- reply
			}
		}
		s.mu.Unlock()
		if frame.State != nil {
			s.stamp.Store(frame.State.Stamp)
			onState(s, frame.State)
		}
	}
}

// sweep gives up on overdue calls, and on the connection if the node falls silent.
func (s *session) sweep(ctx context.Context, fail context.CancelCauseFunc) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if s.silence.Add(1) > silentSweeps {
			fail(errSilent)
			return
		}
		now := time.Now()
		s.abandon(func(call pendingCall) bool { return now.After(call.deadline) })
	}
}

// abandon answers some of the pending calls with nothing.
func (s *session) abandon(which func(pendingCall) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, call := range s.pending {
		if which(call) {
			delete(s.pending, id)
			call.reply <- nil
		}
	}
}

// end outdates the route, and wakes the calls on it.
func (r *route) end() {
	r.cancel()
	r.abandon(func(call pendingCall) bool { return call.via == r })
}

// exchange sends one call and waits for its reply. The call must not be changed afterwards, because
// it may still be in the outbox.
func (r *route) exchange(ctx context.Context, call *pb.Call) (*pb.Reply, *pb.Refusal) {
	replies, _ := replyChannels.Get().(chan *pb.Reply)
	deadline := time.Now().Add(attemptTimeout + time.Duration(wire.AcquireOf(call).GetParkMs())*time.Millisecond)
	r.mu.Lock()
	acquire := wire.AcquireOf(call) != nil
	if r.ctx.Err() != nil || acquire && r.router.interrupted.Load() {
		r.mu.Unlock()
		return nil, refusal.Unavailable("%s no longer reaches the leader", r.address)
	}
	r.lastID++
	call.Id = r.lastID
	r.pending[call.Id] = pendingCall{replies, deadline, r, acquire}
	r.mu.Unlock()
	if call.GetRenew() != nil {
		r.outbox.PutUrgent(call) // a flood of acquires must not cost the client its holds
	} else {
		r.outbox.Put(call)
	}

	if reply, answered := receive(ctx, replies); answered {
		replyChannels.Put(replies)
		if reply != nil {
			return reply, reply.GetRefusal()
		}
	}
	r.mu.Lock()
	delete(r.pending, call.Id)
	r.mu.Unlock()
	return nil, refusal.Unavailable("%s did not answer", r.address)
}

func receive(ctx context.Context, replies <-chan *pb.Reply) (reply *pb.Reply, answered bool) {
	done := ctx.Done()
	if done == nil {
		return <-replies, true // much cheaper than a select
	}
	select {
	case reply := <-replies:
		return reply, true
	case <-done:
		return nil, false
	}
}
