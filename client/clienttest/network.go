package clienttest

import (
	"context"
	"net"
	"sync"

	"google.golang.org/grpc/test/bufconn"
)

// bufferSize is what a connection holds in each direction before a write waits.
const bufferSize = 64 << 10

// network joins the clients to the recorder, in memory.
type network struct {
	listener *bufconn.Listener

	mu sync.Mutex
	// conns has the connections since the last outage.
	conns []net.Conn
	// restored is closed when the present outage ends, and is nil if there is none.
	restored chan struct{}
}

func newNetwork() *network { return &network{listener: bufconn.Listen(bufferSize)} }

// dialDirect opens a connection that outages leave alone.
func (n *network) dialDirect(ctx context.Context, _ string) (net.Conn, error) {
	return n.listener.DialContext(ctx)
}

// dial waits out an outage. If it failed instead, the client would back off, and be slow to notice the end.
func (n *network) dial(ctx context.Context, address string) (net.Conn, error) {
	for {
		conn, err := n.dialDirect(ctx, address)
		if err != nil {
			return nil, err
		}
		restored := n.admit(conn)
		if restored == nil {
			return conn, nil
		}
		_ = conn.Close()
		select {
		case <-restored:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// admit records a connection for the next outage to close. During one, it returns the channel to wait on instead.
func (n *network) admit(conn net.Conn) (restored <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.restored == nil {
		n.conns = append(n.conns, conn)
	}
	return n.restored
}

// cut begins an outage, unless there is one already.
func (n *network) cut() (restore func(), began bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.restored != nil {
		return nil, false
	}
	for _, conn := range n.conns {
		_ = conn.Close()
	}
	n.conns, n.restored = nil, make(chan struct{})
	return sync.OnceFunc(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		close(n.restored)
		n.restored = nil
	}), true
}
