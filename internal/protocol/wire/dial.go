package wire

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"
)

const (
	// addressStagger is the head start of each address of a name over the next, as RFC 8305 advises.
	addressStagger = 250 * time.Millisecond
	// addressTimeout bounds the TCP handshake with one address. A fresh try notices the end of an outage sooner than
	// the kernel's retransmissions, whose pauses double.
	addressTimeout = 2 * time.Second
	// connectTimeout bounds a whole dial. It allows for two silent nameservers, at the usual 5 s each.
	connectTimeout = 20 * time.Second
)

// DialFunc opens a connection to a host:port.
type DialFunc func(ctx context.Context, address string) (net.Conn, error)

// DialTCP connects directly. If the host has several addresses, a dead one delays the next only briefly.
func DialTCP(ctx context.Context, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	hosts := []string{host}
	if _, err := netip.ParseAddr(host); err != nil && host != "" {
		if hosts, err = net.DefaultResolver.LookupHost(ctx, host); err != nil {
			return nil, err
		}
	}
	return dialAny(ctx, hosts, port)
}

func dialAny(ctx context.Context, hosts []string, port string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: addressTimeout}
	return race(ctx, len(hosts), addressStagger, func(ctx context.Context, i int) (net.Conn, error) {
		return dialer.DialContext(ctx, "tcp", net.JoinHostPort(hosts[i], port))
	})
}

// Connect dials until it has a connection or an error. A dial that takes long may be waiting for a slow nameserver or
// proxy, or may be lost in an outage that has ended since. So it is left to run, and another is started beside it.
func Connect(ctx context.Context, address string, dial DialFunc) (net.Conn, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, connectTimeout, fmt.Errorf("no connection within %v", connectTimeout))
	defer cancel()
	const tries = int(connectTimeout / addressTimeout)
	conn, err := race(ctx, tries, addressTimeout, func(ctx context.Context, _ int) (net.Conn, error) {
		conn, err := dial(ctx, address)
		if err != nil && ctx.Err() == nil {
			fail(err)
		}
		return conn, err
	})
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return conn, nil
}

// race returns the first connection that one of n tries makes, or else the first error. Each try starts when the one
// before has had its head start, or when one fails.
func race(
	ctx context.Context, n int, headStart time.Duration, try func(ctx context.Context, i int) (net.Conn, error),
) (_ net.Conn, firstErr error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	won, lost := make(chan net.Conn), make(chan error, n)
	run := func(i int) {
		conn, err := try(ctx, i)
		if err != nil {
			lost <- err
			return
		}
		select {
		case won <- conn:
		case <-ctx.Done():
			_ = conn.Close()
		}
	}
	for started, failed := 0, 0; failed < n && ctx.Err() == nil; {
		if started < n {
			go run(started)
			started++
		}
		select {
		case conn := <-won:
			return conn, nil
		case err := <-lost:
			firstErr, failed = cmp.Or(firstErr, err), failed+1
		case <-time.After(headStart):
		case <-ctx.Done():
		}
	}
	return nil, cmp.Or(firstErr, ctx.Err())
}
