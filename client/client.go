// Package client is the Go library of the Varroa recorder: fleet locks with fencing tokens,
// elections, grant checks, and the calls that operators make.
//
// A [Client] finds the leader, retries through elections under one request id, and renews its
// holds in the background. It is safe for concurrent use, and a program should share one,
// because concurrent calls travel in batches.
//
// A lock can be lost. Run the guarded work under [Lock.Context], and pass [Lock.Token] to the
// resource, so that it can refuse a holder that is late.
package client

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Config says where the recorder is and who is calling.
type Config struct {
	// Endpoints are the host:port addresses of nodes; the port defaults to 7400. Any one live
	// node is enough. The client connects to these addresses and no others.
	Endpoints []string
	// Tenant is the tenant that calls act as. Locks and grant checks need one.
	Tenant string
	// Cell and Instance name the Jenkins controller that calls, and the UID of its pod. Users and
	// services leave them empty.
	Cell, Instance string
	// TLS turns TLS on, and holds the client's certificate if it has one; see [LoadTLS]. A server's
	// certificate must also be that of a node or a gateway. If the servers refuse the client, or it
	// cannot trust them, calls fail at once with [ErrUnauthenticated].
	TLS *tls.Config
	// Token, if set, returns the OIDC ID token of a caller that has no certificate. It needs TLS. It
	// is called for each connection and for many calls, concurrently, so it should be quick.
	Token func(ctx context.Context) (string, error)
	// Insecure allows plain text to addresses other than loopback. It has no effect with TLS.
	Insecure bool
	// NoHolderDetails keeps the client from telling where it runs; see [HolderDetails].
	NoHolderDetails bool
	// CallTimeout bounds a call whose context has no deadline, retries included. It does not
	// bound the wait for a lock. The default is 10 s.
	CallTimeout time.Duration
	// Dial, if set, opens the connections, and may be called again while a slow call still runs. The
	// default is TCP, through the proxy in HTTPS_PROXY unless NO_PROXY exempts the endpoint.
	Dial func(ctx context.Context, address string) (net.Conn, error)
}

// ErrClosed is the error of a call on a closed client, and the cause with which closing it ends
// the contexts of its locks.
var ErrClosed = errors.New("the recorder client is closed")

// Client is a connection to a recorder cluster.
type Client struct {
	testHooks
	caller      *pb.Caller
	holder      HolderDetails
	attended    *pb.Terms // those of most acquires, made once
	callTimeout time.Duration
	router      *router
	renewer     *renewer
	withdrawer  *withdrawer

	idPrefix string
	lastID   atomic.Uint64

	// open ends when Close begins.
	open     context.Context
	shut     context.CancelFunc
	mu       sync.Mutex // orders additions to acquires before the end of open
	acquires sync.WaitGroup
	closed   sync.Once
}

// New checks the configuration and starts connecting. It does not wait for a node to answer.
func New(cfg Config) (*Client, error) {
	caller := &pb.Caller{Tenant: cfg.Tenant, Cell: cfg.Cell, Instance: cfg.Instance}
	if r := limits.CheckCaller(caller); r != nil {
		return nil, newError(r)
	}
	if cfg.CallTimeout < 0 {
		return nil, newError(refusal.Invalid("the call timeout is negative"))
	}
	if cfg.Token != nil && cfg.TLS == nil {
		return nil, newError(refusal.Invalid("a token is sent only over TLS; set Config.TLS too"))
	}
	endpoints, r := parseEndpoints(cfg.Endpoints, cfg.Insecure || cfg.TLS != nil)
	if r != nil {
		return nil, newError(r)
	}
	c := &Client{
		caller:      caller,
		callTimeout: cfg.CallTimeout,
		router:      newRouter(endpoints, &cfg),
		// Time comes first so that rows made close together are stored close together.
		idPrefix: strconv.FormatInt(time.Now().Unix(), 36) + "-" + strings.ToLower(rand.Text()[:14]) + "-",
	}
	if c.callTimeout == 0 {
		c.callTimeout = 10 * time.Second
	}
	if !cfg.NoHolderDetails {
		c.holder = LocalHolder()
	}
	c.attended = &pb.Terms{Attended: true, Holder: c.holder.message()}
	c.open, c.shut = context.WithCancel(context.Background())
	c.renewer = newRenewer(c)
	c.withdrawer = newWithdrawer(c)
	return c, nil
}

// Close gives up the client's waits, ends the contexts of its locks and stops its goroutines.
//
// It does not release locks, because it cannot know that the work under them has stopped. They
// stay held until their leases lapse, so release them first.
func (c *Client) Close() error {
	c.closed.Do(func() {
		c.mu.Lock()
		c.shut()
		c.mu.Unlock()
		c.router.interruptAcquires()
		c.acquires.Wait()
		c.renewer.close()
		c.withdrawer.close()
		c.router.close()
	})
	return nil
}

// beginAcquire makes Close wait for an acquire to clean up after itself.
func (c *Client) beginAcquire() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open.Err() != nil {
		return false
	}
	c.acquires.Add(1)
	return true
}

func (c *Client) newID() string {
	return c.idPrefix + strconv.FormatUint(c.lastID.Add(1), 10)
}
