package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// gateway starts one, waits until it is ready, and returns its address.
func (f *fleet) gateway() (*process, string) {
	f.t.Helper()
	ports := cluster.New(f.t, 1).Nodes[0]
	flags := []string{"--insecure"}
	if f.PKI != nil {
		flags = f.PKI.Issue(pki.Request{Kind: certs.Gateway, Name: "g", Hosts: ports.Certificate().Hosts}).Flags()
	}
	p := f.varroad(append([]string{"gateway", "--listen", ports.Endpoint(), "--http-listen", ports.HTTPAddress()}, flags...)...)
	cluster.Eventually(f.t, func() error {
		response, err := http.Get("http://" + ports.HTTPAddress() + "/readyz")
		if err == nil && (response.Body.Close() != nil || response.StatusCode != http.StatusOK) {
			err = errors.New(response.Status)
		}
		return err
	})
	return p, ports.Endpoint()
}

func (f *fleet) via(cfg client.Config, gateways ...string) *client.Client {
	cfg.Endpoints, cfg.Tenant, cfg.CallTimeout = gateways, f.tenant, patience
	c, err := client.New(cfg)
	f.ok(err)
	f.t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestHoldAndWaitOutlastAnElectionAndTheLossOfAGateway(t *testing.T) {
	f := own(t, 3)
	first, a := f.gateway()
	_, b := f.gateway()
	holder, waiter := f.via(client.Config{}, a, b), f.via(client.Config{}, a, b)
	lock := f.hold(holder, "x", "holder", client.TTL(time.Minute))
	granted := make(chan error, 1)
	go func() {
		next, err := waiter.Acquire(f.ctx, "x", client.Run("waiter"), client.TTL(time.Minute))
		if err == nil && next.Token() <= lock.Token() {
			err = errors.New("the token went back")
		}
		granted <- err
	}()
	f.AwaitLock(f.tenant, "x", "held holder", "waiting waiter")

	f.Leader().Kill()
	f.ok(lock.Renew(f.ctx))
	first.kill()
	f.ok(lock.Renew(f.ctx))
	f.ExpectLock(f.tenant, "x", "held holder", "waiting waiter")
	f.ok(lock.Release(f.ctx))
	f.ok(<-granted)
}

func TestWaiterThatDiesBehindAGatewayDoesNotWedgeTheLock(t *testing.T) {
	f := shared(t)
	_, address := f.gateway()
	lock := f.hold(f.client(), "x", "holder")
	dying := f.varroactl("--endpoints", address, "locks", "acquire", "x", "--run", "dying", "--ttl", "4")
	f.AwaitLock(f.tenant, "x", "held holder", "waiting dying")
	dying.kill()
	// Nothing shows that the gateway has passed the loss on. Calls through it give it many turns to.
	c := f.via(client.Config{}, address)
	for range 25 {
		f.ok(f.hold(c, "other", "other").Release(f.ctx))
	}
	f.ok(lock.Release(f.ctx))
	_, err := c.Acquire(f.ctx, "x", client.MaxWait(patience))
	f.ok(err)
}

func TestGatewayEndsALongPollWithAnAnswerWithinItsBudget(t *testing.T) {
	f := shared(t)
	_, address := f.gateway()
	run, err := f.client().Trigger(f.ctx, client.Trigger{Job: "never"})
	f.ok(err)
	recorder := pb.NewRecorderServiceClient(f.via(client.Config{}, address).Conn())
	_, err = recorder.GetRun(f.ctx, &pb.GetRunRequest{Run: run.Id, ParkMs: 30_000})
	f.ok(err)
}

func TestGatewaySpeaksOnlyForTheCellWhoseCertificateItSaw(t *testing.T) {
	t.Parallel()
	f := newFleet(t, cluster.NewSecure(t, 1).StartAll())
	f.varroad("gateway").exits(2, "--insecure")
	f.varroad(append([]string{"gateway"}, f.PKI.Cell("c").Flags()...)...).exits(2, "gateway")
	_, address := f.gateway()
	cell := f.placeCell().Cell

	honest := f.via(client.Config{TLS: f.PKI.Cell(cell).TLS()}, address)
	f.hold(honest, "x", "r")
	if entry := f.Locks(f.tenant, "x")[0]; entry.Cell != cell {
		t.Errorf("the hold is %v", entry)
	}
	forged := &pb.Caller{Identity: &pb.Identity{Kind: certs.User, Name: "admin", Groups: []string{certs.AdminGroup}}}
	_, err := pb.NewRecorderServiceClient(honest.Conn()).ListAudit(f.ctx, &pb.ListAuditRequest{Caller: forged})
	f.says(refusal.From(err).String(), "PERMISSION_DENIED")

	impostor := f.via(client.Config{Cell: cell, TLS: f.PKI.Cell("other").TLS()}, address)
	_, err = impostor.TryAcquire(f.ctx, "y")
	f.refused(err, client.ErrPermissionDenied, "may not speak for cell")
	f.refused(impostor.Heartbeat(f.ctx), client.ErrPermissionDenied, "may not speak for cell")
	f.refused(f.via(client.Config{Cell: cell, TLS: f.PKI.Admin().TLS()}, address).Heartbeat(f.ctx), client.ErrUnauthenticated, "only cells")
	f.refused(f.via(client.Config{Cell: cell, TLS: f.PKI.Anonymous().TLS()}, address).Heartbeat(f.ctx), client.ErrUnauthenticated)
}

func TestHolderDetailsAndTheLargestValuePassAGateway(t *testing.T) {
	t.Parallel()
	f := newFleet(t, cluster.NewSecure(t, 1).StartAll())
	_, address := f.gateway()
	mite := f.mite(f.placeCell().Cell, address)
	build := "job=" + f.tenant + "/deploy&number=1&started=1&url=https://ci.example/1/"
	token := mite.call(build, "lock", `{"requestId": "l", "name": "x"}`)().Token
	if holder := f.Locks(f.tenant, "x")[0].Terms.GetHolder(); holder.GetLink() != "https://ci.example/1/" {
		t.Errorf("the holder is %v", holder)
	}
	escaped := strings.Repeat(`\u0001`, limits.Value)
	mite.call(build, "lock/value", fmt.Sprintf(`{"requestId": "v", "name": "x", "token": %d, "value": "%s"}`, token, escaped))()
	if got := mite.call(build, "lock/value?name=x", "")().Value; got != strings.Repeat("\x01", limits.Value) {
		t.Errorf("the value came back changed, with %d bytes", len(got))
	}
}
