package secure

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// greetRaft returns what the Raft port answers to a line that is not its greeting.
func greetRaft(t *testing.T, n *cluster.Node, config *tls.Config) string {
	conn, err := net.Dial("tcp", n.RaftAddress())
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(cluster.Patience)))
	if config != nil {
		config = config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(n.RaftAddress())
		conn = tls.Client(conn, config)
	}
	_, _ = io.WriteString(conn, "hello there\n") // a refusal shows in the answer
	answer, _ := bufio.NewReader(conn).ReadString('\n')
	return answer
}

func (f *fleet) testRaftPort(t *testing.T) {
	node := pki.Request{Kind: certs.Node, Name: "n9"}
	for place, n := range f.places {
		for name, c := range map[string]caller{
			"plain text": {}, "no certificate": holding(f.PKI.Anonymous()), "an administrator": holding(f.PKI.Admin()),
			"a cell": holding(f.PKI.Cell("c1")), "a gateway": holding(f.PKI.Issue(pki.Request{Kind: certs.Gateway, Name: "g"})),
			"a foreign node": holding(f.foreign(t, node)), "an expired node": holding(f.PKI.Issue(lasting(-time.Minute, node))),
		} {
			if answer := greetRaft(t, n, c.tls); answer != "" {
				t.Errorf("%s got past TLS at the %s, and was told %q", name, place, answer)
			}
		}
		cluster.Eventually(t, func() error {
			if answer := greetRaft(t, n, f.PKI.Issue(node).StaticTLS()); !strings.Contains(answer, "this is the Raft port") {
				return errors.New("a node was told: " + answer)
			}
			return nil
		})
		awaitLog(t, n, "port=raft", 1)
	}
}

func (f *fleet) testHTTP(t *testing.T) {
	for _, c := range []struct {
		cluster.Credentials
		url, token string
		want       int // 0 for no answer
	}{
		{f.PKI.Anonymous(), "https:///healthz", "", http.StatusOK},
		{f.PKI.Anonymous(), "https:///metrics", "", http.StatusOK},
		{f.PKI.Anonymous(), "http:///healthz", "", http.StatusBadRequest},
		{f.foreign(t, pki.Admin()), "https:///healthz", "", 0},
		{f.PKI.Issue(lasting(-time.Minute, pki.Admin())), "https:///healthz", "", 0},
		{f.PKI.Anonymous(), "https:///debug/pprof/", "", http.StatusUnauthorized},
		{f.PKI.Anonymous(), "https:///debug/pprof/", "nonsense", http.StatusUnauthorized},
		{f.PKI.Anonymous(), "https:///debug/pprof/", f.issuer.Token("bob", certs.AdminGroup), http.StatusForbidden},
		{f.PKI.User("alice"), "https:///debug/pprof/", "", http.StatusForbidden},
		{f.PKI.Admin(), "https:///debug/pprof/", "", http.StatusOK},
	} {
		request, err := http.NewRequest(http.MethodGet, strings.Replace(c.url, "//", "//"+f.Nodes[0].HTTPAddress(), 1), http.NoBody)
		must(t, err)
		if c.token != "" {
			request.Header.Set("Authorization", "Bearer "+c.token)
		}
		got := 0
		response, err := c.HTTP().Do(request)
		if err == nil {
			got = response.StatusCode
			must(t, response.Body.Close())
		}
		// The port hangs up on plain text, which may come before its answer.
		if got != c.want && (request.URL.Scheme != "http" || got != 0) {
			t.Errorf("%s with %q: got %d (%v), want %d", c.url, c.Cert, got, err, c.want)
		}
	}
}

// impostor serves gRPC with a certificate, or in plain text given none.
func impostor(t *testing.T, files certs.Files) string {
	var options []grpc.ServerOption
	if files.Given() {
		creds, err := credentials.NewServerTLSFromFile(files.Cert, files.Key)
		must(t, err)
		options = append(options, grpc.Creds(creds))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(options...)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func (f *fleet) testServerChecks(t *testing.T) {
	here := pki.Request{Kind: certs.Node, Name: "n1", Hosts: pki.Loopback()}
	elsewhere := f.PKI.Issue(pki.Request{Kind: certs.Node, Name: "n1", Hosts: []string{"127.9.9.9"}}).Files
	for want, files := range map[string]certs.Files{
		"does not speak TLS":         {},
		"unknown authority":          f.foreign(t, here).Files,
		"has expired":                f.PKI.Issue(lasting(-time.Minute, here)).Files,
		"127.9.9.9, not 127.0.0.1":   elsewhere,
		"not of a node or a gateway": servingUser(t, f.PKI),
	} {
		address := impostor(t, files)
		for _, config := range []*tls.Config{f.PKI.Admin().TLS(), f.PKI.Admin().StaticTLS()} {
			_, err := caller{tls: config}.client(t, address).Acquire(patient(t), "db")
			if !errors.Is(err, client.ErrUnauthenticated) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
	// An address that has passed to a stranger does not cost the client the others.
	lock, err := holding(f.PKI.Admin()).client(t, impostor(t, elsewhere), f.Nodes[0].Endpoint()).Acquire(patient(t), "beside-a-stranger")
	must(t, err)
	must(t, lock.Release(patient(t)))
}

func (f *fleet) testCLI(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "token"), []byte("\ufeff"+f.issuer.Token("carol")+"\r\n"), 0o600))
	varroactl, ca := cluster.Binary(t, "varroactl"), "--tls-ca="+f.PKI.CA()
	nested := []string{"--tenant=t", "locks", "run", "outer", "--", varroactl, "locks", "run", "inner", "--", "echo", "nested"}
	for _, c := range []struct {
		args       []string
		token      string
		status     int
		wantOutput string
	}{
		{append(f.PKI.Admin().Flags(), nested...), "", 0, "nested"},
		{[]string{ca, "whoami"}, f.issuer.Token("dave"), 0, "dave"},
		{[]string{ca, "--token-file=token", "whoami"}, f.issuer.Token("dave"), 0, "carol"},
		{[]string{ca, "--token-file=absent", "whoami"}, "", 1, "UNAUTHENTICATED"},
		{[]string{"whoami"}, "", 1, "speaks only TLS"},
		{[]string{"--tenant=t", "locks", "run", "db", "--", "true"}, "", 125, "UNAUTHENTICATED"},
		{append(f.foreign(t, pki.Admin()).Flags(), "--insecure", "cluster", "status"), "", 1, "UNAUTHENTICATED"},
	} {
		cmd := exec.CommandContext(patient(t), varroactl, slices.Concat([]string{"--request-timeout=1h", "--endpoints", strings.Join(f.Endpoints(), ",")}, c.args)...)
		cmd.Dir, cmd.Env = dir, append(cluster.Environ(), "VARROA_TOKEN="+c.token)
		if output, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != c.status || !strings.Contains(string(output), c.wantOutput) {
			t.Errorf("%q: %v, want %d and %q:\n%s", c.args, cmd.ProcessState, c.status, c.wantOutput, output)
		}
	}
}
