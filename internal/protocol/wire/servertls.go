package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
)

const (
	handshakeTimeout = 10 * time.Second
	// farewellTimeout is how long a client that is turned away has to hear why.
	farewellTimeout = 2 * time.Second
)

// ServerTLS returns the options of a gRPC server that speaks TLS, and tells a client that it turns
// away why. If refused is not nil, it hears of those clients too.
func ServerTLS(config *tls.Config, refused func(client net.Addr, err error)) []grpc.ServerOption {
	if refused == nil {
		refused = func(net.Addr, error) {}
	}
	return []grpc.ServerOption{grpc.Creds(serverTLS{credentials.NewTLS(config), refused}), grpc.ConnectionTimeout(handshakeTimeout)}
}

type serverTLS struct {
	credentials.TransportCredentials
	refused func(net.Addr, error)
}

func (s serverTLS) Clone() credentials.TransportCredentials { return s }

func (s serverTLS) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	first := make([]byte, 1)
	if _, err := io.ReadFull(raw, first); err != nil {
		return nil, nil, err
	}
	conn := &peekedConn{Conn: raw, reader: io.MultiReader(bytes.NewReader(first), raw)}
	// HTTP/2 begins with "PRI", and TLS with a control character.
	if first[0] == 'P' {
		err := errors.New("the client speaks plain text")
		s.refused(raw.RemoteAddr(), err)
		refusePlainText(conn)
		return nil, nil, err
	}
	secured, info, err := s.TransportCredentials.ServerHandshake(conn)
	if err != nil {
		s.refused(raw.RemoteAddr(), err)
	}
	return secured, info, err
}

// refusePlainText answers every call with UNAUTHENTICATED, in a form that any gRPC client shows.
func refusePlainText(conn net.Conn) {
	ctx, done := context.WithTimeout(context.Background(), farewellTimeout)
	defer done()
	server := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", strconv.Itoa(int(codes.Unauthenticated)))
		w.Header().Set("Grpc-Message", "this port speaks only TLS; set --tls-ca, and a certificate or a token")
	})}
	server.Protocols.SetUnencryptedHTTP2(true)
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			done()
		}
	}
	_ = server.Serve(&onlyConn{conn: conn, done: ctx.Done()}) // it always ends in an error
}

// onlyConn is a listener that gives one connection, and then waits for done.
type onlyConn struct {
	conn  net.Conn
	done  <-chan struct{}
	given bool
}

func (l *onlyConn) Accept() (net.Conn, error) {
	if !l.given {
		l.given = true
		return l.conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *onlyConn) Close() error   { return l.conn.Close() }
func (l *onlyConn) Addr() net.Addr { return l.conn.LocalAddr() }

// peekedConn gives back the byte that was read from it.
type peekedConn struct {
	net.Conn
	reader io.Reader
}

func (c *peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *peekedConn) SyscallConn() (syscall.RawConn, error) {
	if exposed, ok := c.Conn.(syscall.Conn); ok {
		return exposed.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}
