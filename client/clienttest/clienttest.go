// Package clienttest runs a recorder inside a test's process, for the unit tests of code that uses package client.
//
// It is no mock: the rules and the server are those of varroad, as a cluster of one node. It opens no port and needs no
// set-up. Each test gets a recorder of its own, so tests can run in parallel.
//
//	rec := clienttest.New(t)
//	lock, err := rec.Client("payments").Acquire(t.Context(), "deploy-prod")
//	...
//	rec.Lose("deploy-prod") // lock.Context() has now ended
//
// Every caller is believed, as with varroad --insecure. So exports are checked, and roles are not. Leases run on the
// real clock, and the package does not work inside a testing/synctest bubble.
package clienttest

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/client/internal/hook"
	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/node"
)

// patience bounds the package's own calls. They take milliseconds, unless the machine is overloaded.
const patience = time.Minute

// Recorder is a recorder that lasts as long as one test. Its methods are safe for concurrent use. They report misuse
// through the test's Fatalf, so they are best called on the test's goroutine.
type Recorder struct {
	t       testing.TB
	network *network
	holders *holders
	// admin has no tenant, and no outage cuts it off.
	admin *client.Client
}

// New starts a recorder that is ready to grant locks, and stops it when the test ends.
func New(t testing.TB) *Recorder {
	t.Helper()
	// A bubble's clock starts in that year. All clients share a pool of channels, so one from a bubble would crash a
	// later test.
	if time.Now().UTC().Year() == 2000 {
		t.Fatalf("clienttest: New does not work inside a testing/synctest bubble")
	}
	r := &Recorder{t: t, network: newNetwork(), holders: newHolders()}
	dir := t.TempDir()
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := node.RunEmbedded(ctx, dir, r.network.listener); err != nil {
			t.Errorf("clienttest: the recorder failed: %v", err)
			stop()
		}
	}()
	t.Cleanup(func() { stop(); <-stopped })

	r.admin = r.connect(client.Config{CallTimeout: patience}, r.network.dialDirect)
	if _, err := r.admin.Cluster().Init(ctx); err != nil {
		t.Fatalf("clienttest: start the recorder: %v", err)
	}
	return r
}

// Client returns a new client that acts as the tenant, and is closed when the test ends. Call it once for each process
// that the test stands for. A tenant's own locks need no manifest.
func (r *Recorder) Client(tenant string) *client.Client {
	r.t.Helper()
	if tenant == "" {
		r.t.Fatalf(`clienttest: Client needs the name of a tenant, such as "payments"`)
	}
	c := r.connect(client.Config{Tenant: tenant}, r.network.dial)
	hook.Of(c).OnHold = r.holders.add
	return c
}

func (r *Recorder) connect(cfg client.Config, dial func(context.Context, string) (net.Conn, error)) *client.Client {
	r.t.Helper()
	// The name appears in errors, and is never resolved.
	cfg.Endpoints, cfg.Insecure, cfg.Dial = []string{"clienttest"}, true, dial
	c, err := client.New(cfg)
	if err != nil {
		r.t.Fatalf("clienttest: Client(%q): %v", cfg.Tenant, err)
	}
	r.t.Cleanup(func() { _ = c.Close() })
	return c
}

// Apply creates or replaces the objects in YAML or JSON text, as varroactl apply does: for example a Team that exports
// a lock. If the recorder refuses them, the test fails.
func (r *Recorder) Apply(manifests string) {
	r.t.Helper()
	objects, err := manifest.Load([]string{"-"}, strings.NewReader(manifests))
	if err == nil {
		_, err = r.admin.Apply(context.Background(), objects...)
	}
	if err != nil {
		r.t.Fatalf("clienttest: Apply: %s", strings.Replace(err.Error(), "standard input", "the text", 1))
	}
}

// Outage cuts every client off from the recorder, those made later too, until end is called. Calling end again does
// nothing.
//
// Meanwhile calls wait until their deadlines, and then fail with [client.ErrUnavailable]. Leases run on: a holder loses
// its lock after four fifths of its lease, so give it a short [client.TTL] to test that, or call [Recorder.Lose].
func (r *Recorder) Outage() (end func()) {
	r.t.Helper()
	end, began := r.network.cut()
	if !began {
		r.t.Fatalf("clienttest: Outage was called during an outage; first call the function that ends that one")
	}
	return end
}
