package node

import (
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
	// maxKeptFiles is the most that is kept from the ports, for the data files, gossip and calls to other nodes.
	maxKeptFiles = 1024
)

// connectionLimits are how many connections each port may have open. Together they leave the log the file
// descriptors that it needs, however many callers connect.
type connectionLimits struct{ grpc, http, raft int }

func limitsFor(openFiles int) (connectionLimits, error) {
	if openFiles < minOpenFiles {
		return connectionLimits{}, fmt.Errorf("this process may open only %d files, and a node needs %d; "+
			"raise the limit with ulimit -n, or LimitNOFILE under systemd", openFiles, minOpenFiles)
	}
	ports := openFiles - min(openFiles/3, maxKeptFiles)
	// Each of up to eight peers has about six connections.
	limits := connectionLimits{http: ports / 8, raft: min(ports/3, maxKeptFiles)}
	limits.grpc = ports - limits.http - limits.raft
	return limits, nil
}

func currentLimits() (connectionLimits, error) {
	// Go has raised the soft limit to about the hard one.
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return connectionLimits{}, fmt.Errorf("read the limit on open files: %w", err)
	}
	return limitsFor(int(min(limit.Cur, math.MaxInt32)))
}

// limitedListener closes each connection past its limit at once, so that the caller moves on to another node.
// netutil.LimitListener would leave it waiting.
type limitedListener struct {
	net.Listener
	port     string
	limit    int64
	open     atomic.Int64
	logger   *slog.Logger
	warnings rate.Sometimes
}

func limitListener(listener net.Listener, port string, limit int, logger *slog.Logger) net.Listener {
	l := &limitedListener{Listener: listener, port: port, limit: int64(limit), logger: logger}
	l.warnings.Interval = 10 * time.Second
	return l
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.open.Add(1) <= l.limit {
			return &countedConn{conn, sync.OnceFunc(func() { l.open.Add(-1) })}, nil
		}
		l.open.Add(-1)
		l.warnings.Do(func() {
			l.logger.Warn("refusing connections, because the port has as many as the limit on open files allows",
				"port", l.port, "connections", l.limit, "from", conn.RemoteAddr().String())
		})
		_ = conn.Close()
	}
}

type countedConn struct {
	net.Conn
	closed func()
}

// SyscallConn lets package certs see whether the connection is still open.
func (c *countedConn) SyscallConn() (syscall.RawConn, error) {
	socket, ok := c.Conn.(syscall.Conn)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return socket.SyscallConn()
}

func (c *countedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}
