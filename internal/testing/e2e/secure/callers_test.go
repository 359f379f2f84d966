package secure

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	"github.com/varroa-fleet/recorder/internal/testing/oidc"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// foreign returns a certificate of another authority, whose bearer trusts the fleet's.
func (f *fleet) foreign(t *testing.T, request pki.Request) cluster.Credentials {
	c := cluster.NewPKI(t).Issue(request)
	c.CA = f.PKI.CA()
	return c
}

func lasting(life time.Duration, request pki.Request) pki.Request {
	request.Life = life
	return request
}

func (f *fleet) testBadCredentials(t *testing.T) {
	for name, c := range map[string]struct {
		caller
		want string
	}{
		"plain text":       {caller{}, "speaks only TLS"},
		"nothing":          {holding(f.PKI.Anonymous()), "neither a certificate nor a token"},
		"foreign CA":       {holding(f.foreign(t, pki.Admin())), "unknown certificate authority"},
		"foreign node":     {holding(f.foreign(t, pki.Request{Kind: certs.Node, Name: "n1"})), "unknown certificate authority"},
		"expired":          {holding(f.PKI.Issue(lasting(-time.Minute, pki.Admin()))), "expired certificate"},
		"no kind":          {holding(f.PKI.Issue(pki.Request{Name: "x"})), "varroa://KIND/NAME"},
		"not a token":      {f.bearing("hunter2"), "not a JWT"},
		"expired token":    {f.bearing(f.issuer.Sign(oidc.Claims{"sub": "a", "exp": time.Now().Unix() - 1})), "token expired"},
		"another audience": {f.bearing(f.issuer.Sign(oidc.Claims{"sub": "a", "aud": "wiki"})), "audience"},
		"another signer":   {f.bearing(oidc.Start(t).Sign(oidc.Claims{"sub": "a", "iss": f.issuer.URL})), "signature"},
		"reserved name":    {f.bearing(f.issuer.Token("varroa:root")), "may not begin"},
	} {
		for place, n := range f.places {
			// The wait has no end but the test's, so only a refusal that is not retried ends it.
			_, err := c.client(t, n.Endpoint()).Acquire(patient(t), "db")
			if !errors.Is(err, client.ErrUnauthenticated) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s, at the %s: got %v, want %q", name, place, err, c.want)
			}
			conn := c.conn(t, n)
			_, unary := pb.NewRecorderServiceClient(conn).ListLocks(patient(t), &pb.ListLocksRequest{})
			backup, stream := pb.NewClusterServiceClient(conn).Backup(patient(t), &pb.BackupRequest{})
			if stream == nil {
				_, stream = backup.Recv()
			}
			// gRPC itself reports a failed handshake as UNAVAILABLE.
			want := pb.Code_CODE_UNAUTHENTICATED
			if c.tls == nil || strings.HasSuffix(c.want, " certificate") || strings.HasSuffix(c.want, "authority") {
				want = pb.Code_CODE_UNAVAILABLE
			}
			if refusal.From(unary).GetCode() != want || refusal.From(stream).GetCode() != want {
				t.Errorf("%s, at the %s: plain gRPC got %v and %v, want %s", name, place, unary, stream, want)
			}
		}
	}
	stranger := holding(f.PKI.Anonymous())
	if _, err := stranger.client(t, f.Endpoints()...).Cluster().Status(patient(t)); !errors.Is(err, client.ErrUnauthenticated) {
		t.Errorf("the status, with every endpoint: %v", err)
	}
	if _, err := grpc_health_v1.NewHealthClient(stranger.conn(t, f.Nodes[0])).Check(patient(t), &grpc_health_v1.HealthCheckRequest{}); err != nil {
		t.Errorf("a health check needs no credentials, but got %v", err)
	}
}

func (f *fleet) testIdentities(t *testing.T) {
	var (
		alice   = holding(f.PKI.User("alice", "devs"))
		cell    = holding(f.PKI.Cell("c1"))
		gateway = holding(f.PKI.Issue(pki.Request{Kind: certs.Gateway, Name: "g"}))
		node    = holding(f.PKI.Issue(pki.Request{Kind: certs.Node, Name: "n9"}))
		bob     = f.bearing(f.issuer.Token("bob", "ops", certs.AdminGroup))
		admin   = &pb.Identity{Kind: certs.User, Name: "admin", Groups: []string{certs.AdminGroup}}
	)
	const denied = "PERMISSION_DENIED"
	for _, c := range []struct {
		caller
		claims *pb.Caller
		want   string
	}{
		{alice, nil, "user alice [devs]"},
		{alice, &pb.Caller{Identity: admin}, "user alice [devs]"},
		{alice, &pb.Caller{Identity: &pb.Identity{Kind: certs.Node, Name: "n1"}}, "user alice [devs]"},
		{alice, &pb.Caller{Cell: "c1"}, denied},
		{alice, &pb.Caller{Cell: "c1", Identity: &pb.Identity{Kind: certs.Cell, Name: "c1"}}, denied},
		{caller{alice.tls, bob.token}, nil, "user alice [devs]"},
		{bob, &pb.Caller{Identity: admin}, "user bob [ops]"},
		{bob, &pb.Caller{Cell: "c1"}, denied},
		{cell, nil, "cell c1 []"},
		{cell, &pb.Caller{Cell: "c1", Identity: admin}, "cell c1 []"},
		{cell, &pb.Caller{Cell: "c2"}, denied},
		{gateway, &pb.Caller{Cell: "c2", Identity: admin}, "cell c2 []"},
		{gateway, &pb.Caller{Identity: admin}, denied},
		{gateway, nil, denied},
		{node, nil, "node n9 []"},
		{node, &pb.Caller{Identity: admin}, "user admin [varroa:admins]"},
		{node, &pb.Caller{Cell: "c1", Identity: admin}, denied},
	} {
		for place, n := range f.places {
			recorder := pb.NewRecorderServiceClient(c.conn(t, n))
			response, err := recorder.WhoAmI(patient(t), &pb.WhoAmIRequest{Caller: c.claims})
			who := response.GetIdentity()
			got := fmt.Sprint(certs.KindName(who.GetKind()), " ", who.GetName(), " ", who.GetGroups())
			if err != nil {
				got = refusal.Name(refusal.From(err).Code)
			}
			if got != c.want {
				t.Errorf("claiming %v at the %s: got %s (%v), want %s", c.claims, place, got, err, c.want)
			}
			if c.want == denied {
				expectDenied(t, recorder, c.claims, "speak")
			}
		}
	}
	for _, n := range f.places {
		recorder := pb.NewRecorderServiceClient(alice.conn(t, n))
		// Alice has no role, so only a claim that was believed could get her anywhere.
		expectDenied(t, recorder, &pb.Caller{Tenant: "payments", Identity: admin}, "alice")
		_, err := recorder.WhoAmI(metadata.AppendToOutgoingContext(patient(t), "varroa-forwarded", "1"), &pb.WhoAmIRequest{})
		if refusal.From(err).GetCode() != pb.Code_CODE_PERMISSION_DENIED {
			t.Errorf("a user that poses as a forwarding node got %v", err)
		}
	}
}

// expectDenied tries each call of a session, and a stream.
func expectDenied(t *testing.T, recorder pb.RecorderServiceClient, claims *pb.Caller, reason string) {
	t.Helper()
	check := func(what string, r *pb.Refusal) {
		t.Helper()
		if r.GetCode() != pb.Code_CODE_PERMISSION_DENIED || !strings.Contains(r.Message, reason) {
			t.Errorf("%s, claiming %v: got %v, want a denial with %q", what, claims, r, reason)
		}
	}
	session, err := recorder.Session(patient(t))
	must(t, err)
	lock := &pb.LockName{Name: "db"}
	calls := []*pb.Call{
		{Request: &pb.Call_Acquire{Acquire: &pb.AcquireRequest{Caller: claims, Key: &pb.RequestKey{Id: "k"}, Lock: lock, Run: "r"}}},
		{Request: &pb.Call_CheckGrant{CheckGrant: &pb.CheckGrantRequest{Caller: claims, Target: &pb.CheckGrantRequest_Lock{Lock: "db"}}}},
	}
	if reason == "speak" {
		// These two need no permission of their own.
		calls = append(calls,
			&pb.Call{Request: &pb.Call_Renew{Renew: &pb.RenewRequest{Caller: claims}}},
			&pb.Call{Request: &pb.Call_Withdraw{Withdraw: &pb.WithdrawRequest{Caller: claims}}})
	}
	for _, call := range calls {
		must(t, session.Send(&pb.SessionRequest{Calls: []*pb.Call{call}}))
		var frame *pb.SessionResponse
		for len(frame.GetReplies()) == 0 {
			frame, err = session.Recv()
			must(t, err)
		}
		check(call.String(), frame.Replies[0].GetRefusal())
	}
	watch, err := recorder.Watch(patient(t), &pb.WatchRequest{Caller: claims})
	must(t, err)
	_, err = watch.Recv()
	check("a watch", refusal.From(err))
}
