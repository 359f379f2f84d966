package secure

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	"github.com/varroa-fleet/recorder/internal/testing/oidc"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// servingUser returns a user's certificate that is good for a server on loopback, which pki does not
// issue but another authority might.
func servingUser(t *testing.T, authority *cluster.PKI) certs.Files {
	ca, err := tls.X509KeyPair(authority.Cert, authority.Key)
	must(t, err)
	files := authority.User("mallory").Files
	own, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	must(t, err)
	key, _ := own.Leaf.PublicKey.(*ecdsa.PublicKey)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		NotAfter: own.Leaf.NotAfter, URIs: []*url.URL{certs.URI(certs.User, "mallory")}, IPAddresses: []net.IP{{127, 0, 0, 1}},
	}, ca.Leaf, key, ca.PrivateKey)
	must(t, err)
	replace(t, files.Cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	return files
}

// openSession returns once the node has answered, with a function that waits for the stream's end.
func openSession(t *testing.T, c caller, n *cluster.Node) (ended func(), err error) {
	ctx := patient(t)
	stream, err := pb.NewRecorderServiceClient(c.conn(t, n)).Session(ctx)
	if err == nil {
		_, err = stream.Recv()
	}
	return func() {
		t.Helper()
		for err := error(nil); err == nil; {
			_, err = stream.Recv()
		}
		if ctx.Err() != nil {
			t.Error("the stream has outlived its credentials")
		}
	}, err
}

func (f *fleet) testExpiry(t *testing.T) {
	const life = 3 * time.Second
	var streams []func()
	for _, n := range f.places {
		for _, shortLived := range []func() caller{
			func() caller { return holding(f.PKI.Issue(lasting(life, pki.Admin()))) },
			func() caller {
				return f.bearing(f.issuer.Sign(oidc.Claims{"sub": "a", "exp": time.Now().Add(life).Unix()}))
			},
		} {
			cluster.Eventually(t, func() error {
				ended, err := openSession(t, shortLived(), n)
				if err == nil {
					streams = append(streams, ended)
				}
				return err
			})
		}
	}
	for _, ended := range streams {
		ended()
	}
}

func (f *fleet) testRenewal(t *testing.T) {
	var files cluster.Credentials
	var c *client.Client
	var lock *client.Lock
	cluster.Eventually(t, func() (err error) {
		files = f.PKI.Issue(lasting(3*time.Second, pki.Admin()))
		c = caller{tls: files.TLS()}.client(t, f.Endpoints()...)
		lock, err = c.Acquire(patient(t), rand.Text(), client.TTL(10*time.Minute))
		return err
	})
	awaitDenied := func(denied bool) {
		t.Helper()
		cluster.Eventually(t, func() error {
			if _, err := c.Cluster().Status(patient(t)); errors.Is(err, client.ErrUnauthenticated) != denied {
				return fmt.Errorf("the status gave %v", err) //nolint:errorlint // it may be nil
			}
			return nil
		})
	}
	awaitDenied(true)
	if err := lock.Renew(patient(t)); !errors.Is(err, client.ErrUnauthenticated) {
		t.Errorf("a renew with an expired certificate gave %v", err)
	}
	f.PKI.Reissue(files.Files, pki.Admin())
	awaitDenied(false)
	must(t, errors.Join(lock.Context().Err(), lock.Renew(patient(t)), lock.Release(patient(t))))
}

func TestTheAuthorityAndTheGossipKeyRotateWithoutARestart(t *testing.T) {
	t.Parallel()
	c := cluster.StartSecure(t)
	old, next := c.PKI, cluster.NewPKI(t)
	oldKey, err := os.ReadFile(old.GossipKey())
	must(t, err)
	nextKey, admin, left := pki.NewGossipKey(), old.Admin(), old.Admin()
	cl := c.Client(client.Config{Tenant: "payments", TLS: admin.TLS()})
	lock, err := cl.Acquire(patient(t), "db", client.TTL(time.Minute))
	must(t, err)
	step := 0
	settle := func(gossipKeys ...[]byte) {
		step++
		replace(t, old.GossipKey(), gossipKeys...)
		for _, n := range c.Nodes {
			awaitLog(t, n, "reloaded the TLS files", step)
			awaitLog(t, n, "reloaded the gossip keys", step)
		}
	}

	replace(t, old.CA(), old.Cert, next.Cert[:len(next.Cert)/2])
	for _, n := range c.Nodes {
		awaitLog(t, n, "keeping the earlier ones", 1)
	}
	replace(t, old.CA(), old.Cert, next.Cert)
	settle(oldKey, nextKey)

	next.Reissue(admin.Files, pki.Admin())
	for _, n := range c.Nodes {
		next.Reissue(n.TLSFiles(), n.Certificate())
	}
	settle(nextKey, oldKey)
	ended, err := openSession(t, holding(left), c.Nodes[0])
	must(t, err)

	replace(t, old.CA(), next.Cert)
	settle(nextKey)
	ended()
	if _, err := holding(left).client(t, c.Endpoints()...).Cluster().Status(patient(t)); !errors.Is(err, client.ErrUnauthenticated) {
		t.Errorf("a certificate of the dropped authority got %v", err)
	}

	// A node that knows only the new authority and key finds the others, and one with the old key
	// does not.
	old.Authority = next.Authority
	stale, fresh := c.Add(), c.Add()
	stale.Flags = []string{"--gossip-key-file", filepath.Join(t.TempDir(), "key")}
	replace(t, stale.Flags[1], oldKey)
	stale.Start()
	fresh.Start()
	awaitLog(t, stale, "does not share this node's gossip key", 1)
	cluster.Eventually(t, func() error {
		status, err := cl.Cluster().Status(patient(t))
		knows := func(n *cluster.Node) bool {
			return slices.ContainsFunc(status.GetNodes(), func(node *pb.Node) bool { return node.Id == n.ID })
		}
		if knows(stale) {
			t.Fatal("the cluster has heard a node with the dropped gossip key")
		}
		if !knows(fresh) {
			return errors.Join(errors.New("the cluster has not heard the node with the new key"), err)
		}
		return nil
	})
	must(t, errors.Join(lock.Context().Err(), lock.Release(patient(t))))
}

func TestANodeStartsWhileItsIssuerIsDown(t *testing.T) {
	t.Parallel()
	issuer := oidc.Start(t)
	issuer.Down.Store(true)
	c := cluster.NewSecure(t, 1, issuer.Flags()...).StartAll()
	var tokens atomic.Int64
	cl := c.Client(client.Config{Token: func(context.Context) (string, error) {
		// Each is short-lived, so the client must come back for the next.
		tokens.Add(1)
		return issuer.Sign(oidc.Claims{"sub": "alice", "exp": time.Now().Add(3 * time.Second).Unix()}), nil
	}})
	awaitLog(t, c.Nodes[0], "cannot get the OIDC issuer's keys", 1)
	issuer.Down.Store(false)
	whoAmI := func() error {
		response, err := pb.NewRecorderServiceClient(cl.Conn()).WhoAmI(patient(t), &pb.WhoAmIRequest{})
		if err == nil && response.Identity.Name != "alice" {
			t.Fatalf("got %v", response)
		}
		return err
	}
	cluster.Eventually(t, whoAmI)
	before := tokens.Load()
	cluster.Eventually(t, func() error {
		if tokens.Load() == before {
			return errors.New("the client has not asked for a fresh token")
		}
		return whoAmI()
	})
}

func TestANodeRefusesToStartWithUnfitCredentials(t *testing.T) {
	t.Parallel()
	c := cluster.NewSecure(t, 1)
	n := c.Nodes[0]
	foreign := cluster.NewPKI(t).Issue(n.Certificate())
	foreign.CA = c.PKI.CA()
	for _, unfit := range []struct {
		flags  []string
		status int
		want   string
	}{
		{c.PKI.Admin().Flags(), 1, `user "admin", not of a node`},
		{foreign.Flags(), 1, "unknown authority"},
		{c.PKI.Issue(lasting(-time.Minute, n.Certificate())).Flags(), 1, "has expired"},
		{[]string{"--tls-key", foreign.Key}, 1, "is not the key of"},
		{[]string{"--gossip-key-file", c.PKI.CA()}, 1, "not 32 bytes in base64"},
		{[]string{"--gossip-key-file="}, 2, "needs --gossip-key-file"},
		{[]string{"--tls-ca="}, 2, "needs all of"},
		{[]string{"--insecure"}, 2, "drop either"},
		{[]string{"--oidc-issuer=https://localhost"}, 2, "--oidc-client-id"},
	} {
		n.Flags = unfit.flags
		n.Start()
		if status := n.Wait(); status != unfit.status || !strings.Contains(n.Log(), unfit.want) {
			t.Errorf("%q: status %d, want %d and %q", unfit.flags, status, unfit.status, unfit.want)
		}
	}
	if _, err := os.Stat(n.Dir); err == nil {
		t.Error("a node that could not start has made its data directory")
	}
}
