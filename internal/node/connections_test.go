package node

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"
)

func TestThePortsLeaveDescriptorsForTheLog(t *testing.T) {
	for openFiles, want := range map[int]connectionLimits{
		256:     {grpc: 93, http: 21, raft: 43, gossip: 14},
		1024:    {grpc: 371, http: 85, raft: 171, gossip: 56},
		1 << 20: {grpc: 915584, http: 130944, raft: 768, gossip: 256},
	} {
		if got, err := limitsFor(openFiles); got != want || err != nil {
			t.Errorf("%d files give %+v, %v; want %+v", openFiles, got, err, want)
		}
	}
	if _, err := limitsFor(255); err == nil || !strings.Contains(err.Error(), "ulimit -n") {
		t.Errorf("255 files give %v", err)
	}
}

func TestAFullPortClosesASilentConnectionOrElseTheNewOne(t *testing.T) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	listener := limitPort("echo", 2, slog.New(slog.DiscardHandler))(inner)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				_, _ = io.Copy(conn, conn)
				_ = conn.Close()
			}()
		}
	}()
	dial := func() *net.TCPConn {
		conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(inner.Addr().String())))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	echoes := func(conn net.Conn) bool {
		_, _ = conn.Write([]byte{1})
		n, _ := conn.Read(make([]byte, 1))
		return n == 1
	}
	isClosed := func(conn net.Conn) bool {
		_, err := conn.Read(make([]byte, 1))
		return errors.Is(err, io.EOF)
	}

	first := dial()
	if !echoes(first) {
		t.Fatal("the first connection is not served")
	}
	silent, second := dial(), dial()
	if !echoes(second) || !isClosed(silent) {
		t.Fatal("a silent connection kept its place")
	}
	if !isClosed(dial()) || !echoes(first) || !echoes(second) {
		t.Fatal("a connection past the limit was not the one to be closed")
	}
	if err := first.CloseWrite(); err != nil || !isClosed(first) || !echoes(dial()) {
		t.Fatalf("a closed connection left no room: %v", err)
	}
}
