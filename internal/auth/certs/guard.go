package certs

import (
	"crypto/x509"
	"errors"
	"net"
	"syscall"
	"time"
)

// guardInterval is how soon a connection notices a change of the bundle.
const guardInterval = time.Second

// guarded is a connection that may last only as long as the certificates that it began with.
type guarded struct {
	source *Source
	conn   net.Conn
	socket syscall.RawConn
	// peer is the other end's chain, if it presented one.
	peer  []*x509.Certificate
	usage x509.ExtKeyUsage
	// ownEnd is when this end's certificate expires.
	ownEnd time.Time

	// trusted is the bundle with which end was worked out.
	trusted *x509.CertPool
	end     time.Time
}

// guard closes conn when its certificates cease to be good.
func (s *Source) guard(conn net.Conn, peer []*x509.Certificate, usage x509.ExtKeyUsage, ownEnd time.Time) error {
	exposed, ok := conn.(syscall.Conn)
	if !ok {
		return errors.New("the connection hides its socket, so its certificates' expiry cannot be enforced")
	}
	socket, err := exposed.SyscallConn()
	if err != nil {
		return err
	}
	g := &guarded{source: s, conn: conn, socket: socket, peer: peer, usage: usage, ownEnd: ownEnd, end: ownEnd}
	time.AfterFunc(0, g.check)
	return nil
}

func (g *guarded) check() {
	if closed := g.socket.Control(func(uintptr) {}) != nil; closed {
		return
	}
	if roots := g.source.latestAtHand().roots; roots != g.trusted && len(g.peer) > 0 {
		// A chain that does not verify gives the zero time.
		g.end, _ = verify(g.peer, roots, g.usage, "")
		if g.trusted = roots; g.ownEnd.Before(g.end) {
			g.end = g.ownEnd
		}
	}
	if left := time.Until(g.end); left > 0 {
		time.AfterFunc(min(left, guardInterval), g.check)
		return
	}
	_ = g.conn.Close()
}
