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

// guard closes conn when the certificates that it began with cease to be good. peer is the other end's
// chain, if it presented one, and ownEnd is when this end's certificate expires.
func (s *Source) guard(conn net.Conn, peer []*x509.Certificate, usage x509.ExtKeyUsage, ownEnd time.Time) error {
	exposed, ok := conn.(syscall.Conn)
	if !ok {
		return errors.New("the connection hides its socket, so its certificates' expiry cannot be enforced")
	}
	socket, err := exposed.SyscallConn()
	if err != nil {
		return err
	}
	var trusted *x509.CertPool // the bundle with which end was worked out
	end := ownEnd
	var check func()
	check = func() {
		if closed := socket.Control(func(uintptr) {}) != nil; closed {
			return
		}
		if roots := s.latestAtHand().roots; roots != trusted && len(peer) > 0 {
			trusted = roots
			end, _ = verify(peer, roots, usage, "") // A chain that does not verify gives the zero time.
		}
		if left := min(time.Until(end), time.Until(ownEnd)); left > 0 {
			time.AfterFunc(min(left, guardInterval), check)
		} else {
			_ = conn.Close()
		}
	}
	time.AfterFunc(0, check)
	return nil
}
