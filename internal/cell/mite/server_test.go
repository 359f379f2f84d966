package mite

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// pipes is a listener within a synctest bubble.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return &net.TCPAddr{} }

func TestAReplyIsStoppedAfterTenSeconds(t *testing.T) {
	for delay, arrives := range map[time.Duration]bool{9999 * time.Millisecond: true, 10001 * time.Millisecond: false} {
		synctest.Test(t, func(t *testing.T) {
			server := newServer(t.Context(), slog.New(slog.DiscardHandler), http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(delay) }))
			listener := make(pipes)
			go func() { _ = server.Serve(listener) }() // until Close
			defer func() { _ = server.Close() }()
			near, far := net.Pipe()
			listener <- far
			_, _ = io.WriteString(near, "GET / HTTP/1.0\r\n\r\n")
			if reply, _ := io.ReadAll(near); strings.Contains(string(reply), "200 OK") != arrives {
				t.Errorf("after %s the reply is %q", delay, reply)
			}
		})
	}
}
