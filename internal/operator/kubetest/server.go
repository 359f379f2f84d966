// Package kubetest runs real Kubernetes API servers on loopback, for tests. It needs etcd,
// kube-apiserver and kubectl on PATH. No controller or kubelet runs, so a pod is only a record.
package kubetest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// Server is one API server with RBAC and Pod Security admission. It is killed when the test ends.
type Server struct {
	// Config and the file Kubeconfig are an administrator's.
	Config     *rest.Config
	Kubeconfig string

	t         testing.TB
	dir       string
	address   string
	authority *pki.Authority
	process   *Process
}

// Start runs one API server, and waits until it is ready.
func Start(t testing.TB) *Server {
	t.Helper()
	return StartSeveral(t, 1)[0]
}

// StartSeveral runs n separate clusters, which keep their data apart in one etcd.
func StartSeveral(t testing.TB, n int) []*Server {
	t.Helper()
	dir := t.TempDir()
	etcd, peers := "http://"+FreeAddress(t), "http://"+FreeAddress(t)
	NewProcess(t, "etcd", "--data-dir", filepath.Join(dir, "etcd"), "--name", "test",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "test="+peers).Start()
	servers := make([]*Server, n)
	for i := range servers {
		servers[i] = newServer(t, etcd, "/cluster-"+strconv.Itoa(i))
		servers[i].process.Start()
	}
	for _, s := range servers {
		s.awaitReady()
	}
	return servers
}

func newServer(t testing.TB, etcd, prefix string) *Server {
	t.Helper()
	authority, err := pki.NewAuthority(pki.AuthorityLife)
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{t: t, dir: t.TempDir(), address: FreeAddress(t), authority: authority}
	host, port, _ := net.SplitHostPort(s.address)
	cert, key := s.issue(pki.Request{Kind: certs.Node, Name: "kube-apiserver", Hosts: []string{host}})
	certFile, keyFile := s.write("server.crt", cert), s.write("server.key", key)
	s.Config, s.Kubeconfig = s.As("admin", "system:masters")
	s.process = NewProcess(t, "kube-apiserver", "--etcd-servers", etcd, "--etcd-prefix", prefix,
		"--bind-address", host, "--advertise-address", host, "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--tls-cert-file", certFile, "--tls-private-key-file", keyFile,
		"--client-ca-file", s.write("ca.crt", authority.Cert),
		"--service-account-issuer", "https://"+s.address, "--service-account-key-file", certFile,
		"--service-account-signing-key-file", keyFile, "--service-cluster-ip-range", "10.96.0.0/16",
		"--authorization-mode", "RBAC", "--enable-admission-plugins", "PodSecurity",
		// It would refuse every pod, since no controller makes the default service accounts.
		"--disable-admission-plugins", "ServiceAccount",
		"--enable-priority-and-fairness=false", "--profiling=false")
	return s
}

// For returns a view of the server for a subtest. The process stays with the test that made it.
func (s *Server) For(t testing.TB) *Server {
	view := *s
	view.t = t
	return &view
}

// Stop kills the API server. Its data and its address stay.
func (s *Server) Stop() { s.process.Kill() }

// Start runs a stopped API server again, and waits until it is ready.
func (s *Server) Start() {
	s.t.Helper()
	s.process.Start()
	s.awaitReady()
}

func (s *Server) awaitReady() {
	s.t.Helper()
	client, err := rest.HTTPClientFor(s.Config)
	if err != nil {
		s.t.Fatal(err)
	}
	// Several servers that start at once on a busy machine can need more than the usual patience.
	deadline := time.Now().Add(3 * cluster.Patience)
	for {
		response, err := client.Get(s.Config.Host + "/readyz")
		if err == nil {
			_ = response.Body.Close()
			if response.StatusCode == http.StatusOK {
				return
			}
			err = fmt.Errorf("/readyz answers %s", response.Status)
		}
		if !s.process.Running() || time.Now().After(deadline) {
			s.t.Fatalf("kube-apiserver did not become ready: %v", err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// Kubectl runs kubectl as the administrator, and returns its output and its warnings.
func (s *Server) Kubectl(stdin string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*cluster.Patience)
	defer cancel()
	own := []string{"--kubeconfig", s.Kubeconfig, "--cache-dir", filepath.Join(s.dir, "cache")}
	cmd := exec.CommandContext(ctx, "kubectl", slices.Concat(own, args)...)
	cmd.Env, cmd.Stdin = environ(s.dir), strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return string(output), err
}

// MustKubectl is Kubectl for a command that must succeed.
func (s *Server) MustKubectl(stdin string, args ...string) string {
	s.t.Helper()
	output, err := s.Kubectl(stdin, args...)
	if err != nil {
		s.t.Fatal(err)
	}
	return output
}
