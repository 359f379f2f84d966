package node

import (
	"container/list"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"
)

const (
	// minOpenFiles is the lowest limit on open files that leaves each part of a node enough.
	minOpenFiles = 256
	// maxKeptFiles is the most that is kept from the ports, for the data files and calls to other nodes.
	maxKeptFiles = 1024
)

// connectionLimits are how many connections each port may have open. Together they leave the log the file
// descriptors that it needs, however many callers connect.
type connectionLimits struct{ grpc, http, raft, gossip int }

func limitsFor(openFiles int) (connectionLimits, error) {
	if openFiles < minOpenFiles {
		return connectionLimits{}, fmt.Errorf("this process may open only %d files, and a node needs %d; "+
			"raise the limit with ulimit -n, or LimitNOFILE under systemd", openFiles, minOpenFiles)
	}
	ports := openFiles - min(openFiles/3, maxKeptFiles)
	http, peers := ports/8, min(ports/3, maxKeptFiles)
	return connectionLimits{grpc: ports - http - peers, http: http, raft: peers - peers/4, gossip: peers / 4}, nil
}

func currentLimits() (connectionLimits, error) {
	// Go has raised the soft limit to about the hard one.
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return connectionLimits{}, fmt.Errorf("read the limit on open files: %w", err)
	}
	return limitsFor(int(min(limit.Cur, math.MaxInt32)))
}

// limitedListener keeps a port to a number of connections. When it is full, a new connection takes the place of the
// oldest one that has never sent a byte, so that those cannot lock callers and peers out. If there is none, the new
// one is closed at once. netutil.LimitListener would leave it waiting.
type limitedListener struct {
	net.Listener
	limit int
	// full is called for each connection that is closed for want of room.
	full func(from net.Addr)

	mu     sync.Mutex
	open   int
	silent list.List // of *countedConn, oldest first
}

func limitPort(port string, limit int, logger *slog.Logger) func(net.Listener) net.Listener {
	warnings := &rate.Sometimes{Interval: 10 * time.Second}
	full := func(from net.Addr) {
		warnings.Do(func() {
			logger.Warn("closing connections, because the port has as many as the limit on open files allows",
				"port", port, "connections", limit, "from", from.String())
		})
	}
	return func(l net.Listener) net.Listener { return &limitedListener{Listener: l, limit: limit, full: full} }
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		added, surplus := l.add(conn)
		if surplus != nil {
			l.full(surplus.RemoteAddr())
			_ = surplus.Close()
		}
		if surplus != added {
			return added, nil
		}
	}
}

// add counts a connection. If that is one too many, it returns which to close, which may be the new one.
func (l *limitedListener) add(conn net.Conn) (added, surplus *countedConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	added = &countedConn{Conn: conn, listener: l}
	added.place = l.silent.PushBack(added)
	if l.open++; l.open > l.limit {
		surplus, _ = l.silent.Front().Value.(*countedConn)
	}
	return added, surplus
}

type countedConn struct {
	net.Conn
	listener *limitedListener
	// place is in listener.silent, until the connection has spoken or is closed.
	place          *list.Element
	spoken, closed atomic.Bool
}

func (c *countedConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if n > 0 && !c.spoken.Load() {
		c.spoken.Store(true)
		c.listener.mu.Lock()
		defer c.listener.mu.Unlock()
		c.listener.silent.Remove(c.place)
	}
	return n, err
}

func (c *countedConn) Close() error {
	if !c.closed.Swap(true) {
		c.listener.mu.Lock()
		c.listener.silent.Remove(c.place) // which does nothing the second time
		c.listener.open--
		c.listener.mu.Unlock()
	}
	return c.Conn.Close()
}

// SyscallConn lets package certs see whether the connection is still open.
func (c *countedConn) SyscallConn() (syscall.RawConn, error) {
	socket, ok := c.Conn.(syscall.Conn)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return socket.SyscallConn()
}
