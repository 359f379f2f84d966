package dev

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"

	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// issue makes the certificates. The authority lasts, so that what the user has issued stays good.
// The certificates are new at each start, so that none runs out.
func (c *cluster) issue() error {
	path := filepath.Join(c.dataDir, "pki")
	c.pki = pki.Dir(path)
	authority, err := c.pki.Init(pki.AuthorityLife)
	if errors.Is(err, fs.ErrExist) {
		authority, err = c.pki.Open()
	}
	if err != nil {
		return fmt.Errorf("%w; delete %q to get a new authority", err, path)
	}
	requests := []pki.Request{pki.Admin()}
	for i := range nodeCount {
		requests = append(requests, pki.Request{Kind: certs.Node, Name: nodeID(i), Hosts: pki.Loopback()})
	}
	if c.cells {
		requests = append(requests, pki.Request{Kind: certs.Gateway, Name: gatewayID, Hosts: pki.Loopback()})
		for _, cell := range sampleCells() {
			requests = append(requests, pki.Request{Kind: certs.Cell, Name: cell.name})
		}
	}
	for _, request := range requests {
		pair, err := authority.Issue(request)
		if err == nil {
			err = pair.Write(c.pki.Files(request.Kind, request.Name))
		}
		if err != nil {
			return err
		}
	}
	roots, err := certs.ParsePool(string(authority.Cert))
	c.probes.Transport = &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}
	return err
}

// security returns the flags that turn a child's TLS on or off.
func (c *cluster) security(kind pb.IdentityKind, name string) []string {
	if c.pki == "" {
		return []string{"--insecure"}
	}
	files := c.pki.Files(kind, name)
	flags := []string{"--tls-cert", files.Cert, "--tls-key", files.Key, "--tls-ca", files.CA}
	if kind == certs.Node {
		flags = append(flags, "--gossip-key-file", c.pki.GossipKey())
	}
	return flags
}

// admin returns the administrator's files, or none without TLS.
func (c *cluster) admin() certs.Files {
	if c.pki == "" {
		return certs.Files{}
	}
	return c.pki.Files(pki.Admin().Kind, pki.Admin().Name)
}
