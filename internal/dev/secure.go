package dev

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/varroa-fleet/recorder/internal/certs"
	"github.com/varroa-fleet/recorder/internal/pki"
)

// secure gives the nodes TLS. The authority lasts, so that what the user has issued stays good.
// The certificates are new at each start, so that none runs out.
func (c *cluster) secure() error {
	path, err := filepath.Abs(filepath.Join(c.dataDir, "pki"))
	if err != nil {
		return err
	}
	c.pki = pki.Dir(path)
	authority, err := c.pki.Init(pki.AuthorityLife)
	if errors.Is(err, fs.ErrExist) {
		authority, err = c.pki.Open()
	}
	if err != nil {
		return fmt.Errorf("%w; delete %q to get a new authority", err, path)
	}
	requests := []pki.Request{pki.Admin()}
	for _, n := range c.nodes {
		requests = append(requests, pki.Request{Kind: certs.Node, Name: n.id, Hosts: pki.Loopback()})
		files := c.pki.Files(certs.Node, n.id)
		n.scheme, n.security = "https", []string{"--tls-cert", files.Cert, "--tls-key", files.Key, "--tls-ca", files.CA, "--gossip-key-file", c.pki.GossipKey()}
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

func (c *cluster) announceCredentials() {
	admin := c.pki.Files(pki.Admin().Kind, pki.Admin().Name)
	c.say("  export VARROA_TLS_CA=%s", shellWord(admin.CA))
	c.say("  export VARROA_TLS_CERT=%s", shellWord(admin.Cert))
	c.say("  export VARROA_TLS_KEY=%s", shellWord(admin.Key))
	c.say("That is the user admin. For another caller: varroactl pki issue KIND NAME --dir %s", shellWord(string(c.pki)))
}

// shellWord quotes a path if a shell would not take it as it is.
func shellWord(path string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	switch {
	case strings.Trim(path, plain) == "":
		return path
	case printable(path) == path:
		return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
	}
	var escaped strings.Builder
	for _, b := range []byte(path) {
		fmt.Fprintf(&escaped, `\x%02x`, b)
	}
	return "$'" + escaped.String() + "'"
}
