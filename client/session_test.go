package client_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/wire"
)

func TestDialMayTakeLongerThanASessionMayBeSilent(t *testing.T) {
	f := setUp(t)
	slow := f.Client(client.Config{Tenant: f.tenant, Dial: func(ctx context.Context, address string) (net.Conn, error) {
		if !pace.Sleep(ctx, 3*time.Second) {
			return nil, ctx.Err()
		}
		return wire.DialTCP(ctx, address)
	}})
	_, err := slow.WhoAmI(f.ctx)
	f.ok(err)
}

// blackHole loses what it reads once it is cut, and tells when the client gives up on it.
type blackHole struct {
	net.Conn
	cut    *atomic.Bool
	closed context.CancelFunc
}

func (b blackHole) Read(p []byte) (n int, err error) {
	for n, err = b.Conn.Read(p); err == nil && b.cut.Load(); {
		n, err = b.Conn.Read(p)
	}
	return n, err
}

func (b blackHole) Close() error {
	b.closed()
	return b.Conn.Close()
}

func TestBlackHoledConnectionIsDropped(t *testing.T) {
	f := setUp(t)
	var cut atomic.Bool
	dropped, drop := context.WithCancel(context.Background())
	defer drop()
	c := f.Client(client.Config{
		Tenant: f.tenant, Endpoints: f.Endpoints()[:1],
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			if cut.Load() {
				<-ctx.Done() // so that the last problem stays that of the old connection
				return nil, ctx.Err()
			}
			conn, err := wire.DialTCP(ctx, address)
			return blackHole{conn, &cut, drop}, err
		},
	})
	_, err := c.WhoAmI(f.ctx)
	f.ok(err)
	cut.Store(true)
	f.is(f.ended(dropped), context.Canceled)
	soon, cancel := context.WithTimeout(f.ctx, time.Second)
	defer cancel()
	_, err = c.WhoAmI(soon)
	f.is(err, client.ErrUnavailable, "no answer for 2s")
}
