package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
)

// PKI is a certificate authority for a test. A second one stands for a foreign authority.
type PKI struct {
	pki.Dir
	*pki.Authority
	t testing.TB
}

// NewPKI makes an authority and a gossip key.
func NewPKI(t testing.TB) *PKI {
	t.Helper()
	dir := pki.Dir(t.TempDir())
	authority, err := dir.Init(pki.AuthorityLife)
	check(t, err)
	return &PKI{dir, authority, t}
}

// Credentials are the files of one bearer.
type Credentials struct {
	certs.Files
	t testing.TB
}

// Issue writes a certificate to files of its own. With a Life below 0 it has expired.
func (p *PKI) Issue(request pki.Request) Credentials {
	p.t.Helper()
	dir, err := os.MkdirTemp(string(p.Dir), "issued-")
	check(p.t, err)
	files := certs.Files{Cert: filepath.Join(dir, "tls.crt"), Key: filepath.Join(dir, "tls.key"), CA: p.CA()}
	p.Reissue(files, request)
	return Credentials{files, p.t}
}

// Reissue writes a certificate over the given files.
func (p *PKI) Reissue(files certs.Files, request pki.Request) {
	p.t.Helper()
	pair, err := p.Authority.Issue(request)
	check(p.t, err)
	check(p.t, pair.Write(files))
}

// User issues a user's certificate.
func (p *PKI) User(name string, groups ...string) Credentials {
	return p.Issue(pki.Request{Kind: certs.User, Name: name, Groups: groups})
}

// Admin issues the certificate of the user admin, who holds every permission.
func (p *PKI) Admin() Credentials { return p.Issue(pki.Admin()) }

// Cell issues a cell's certificate.
func (p *PKI) Cell(name string) Credentials {
	return p.Issue(pki.Request{Kind: certs.Cell, Name: name})
}

// Anonymous returns credentials that trust the authority, and have no certificate.
func (p *PKI) Anonymous() Credentials { return Credentials{certs.Files{CA: p.CA()}, p.t} }

// Flags returns the --tls flags.
func (c Credentials) Flags() []string {
	return []string{"--tls-cert=" + c.Cert, "--tls-key=" + c.Key, "--tls-ca=" + c.CA}
}

// TLS returns a value for client.Config.TLS, which follows changes to the files.
func (c Credentials) TLS() *tls.Config {
	c.t.Helper()
	config, err := client.LoadTLS(c.Cert, c.Key, c.CA)
	check(c.t, err)
	return config
}

// StaticTLS returns what the files hold now, for any client of TLS.
func (c Credentials) StaticTLS() *tls.Config {
	c.t.Helper()
	bundle, err := os.ReadFile(c.CA)
	check(c.t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool(), GetClientCertificate: c.TLS().GetClientCertificate}
	config.RootCAs.AppendCertsFromPEM(bundle)
	return config
}

// HTTP returns a client for a node's HTTP port.
func (c Credentials) HTTP() *http.Client {
	transport := &http.Transport{TLSClientConfig: c.StaticTLS()}
	c.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: Patience}
}

// StartSecure is Start with TLS. The cluster's PKI issues certificates for it.
func StartSecure(t testing.TB, flags ...string) *Cluster {
	t.Helper()
	return NewSecure(t, 3, flags...).StartAll()
}

// NewSecure is New with TLS.
func NewSecure(t testing.TB, size int, flags ...string) *Cluster {
	t.Helper()
	// Made first, so that its files outlast the nodes.
	authority := NewPKI(t)
	c := New(t, size, flags...)
	c.PKI, c.admin = authority, authority.Admin()
	return c
}

// Certificate describes the certificate that the node gets at each start.
func (n *Node) Certificate() pki.Request {
	return pki.Request{Kind: certs.Node, Name: n.ID, Hosts: []string{n.ports.Host}}
}

// TLSFiles returns the files that a node of a secure cluster reads.
func (n *Node) TLSFiles() certs.Files { return n.cluster.PKI.Files(certs.Node, n.ID) }

func (n *Node) securityFlags() []string {
	authority := n.cluster.PKI
	if authority == nil {
		return []string{"--insecure"}
	}
	authority.Reissue(n.TLSFiles(), n.Certificate())
	return append(Credentials{Files: n.TLSFiles()}.Flags(), "--gossip-key-file", authority.GossipKey())
}
