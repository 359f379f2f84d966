package node

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/identity"
	"github.com/varroa-fleet/recorder/internal/protocol/wire"
	"github.com/varroa-fleet/recorder/raftstore/gossip"
)

func (c *Config) completeSecurity() error {
	switch {
	case c.Insecure && c.TLS.Given():
		return errors.New("--insecure turns TLS off; drop either it or the --tls flags")
	case c.Insecure && c.OIDC.Issuer != "":
		return errors.New("--insecure believes every caller, and would ignore --oidc-issuer; drop one of them")
	case c.Insecure:
		return nil
	case !c.TLS.Given():
		return errors.New(`a node needs --tls-cert, --tls-key, --tls-ca and --gossip-key-file, which "varroactl pki init" makes; without TLS it believes every caller, and starts only with --insecure`)
	case c.GossipKeyFile == "":
		return errors.New("a node with TLS needs --gossip-key-file too, or its gossip would be open to anyone")
	}
	c.TLS.Serves = certs.Node
	return errors.Join(c.TLS.Check(), c.OIDC.Check())
}

// openSecurity reads the node's credentials. With --insecure it leaves n.certs and n.auth nil.
func (n *node) openSecurity(cfg Config) (err error) {
	if cfg.GossipKeyFile != "" {
		if n.gossipKeys, err = gossip.OpenKeys(cfg.GossipKeyFile, n.logger); err != nil {
			return err
		}
	}
	if cfg.Insecure {
		return nil
	}
	cfg.TLS.Logger = n.logger
	if n.certs, err = cfg.TLS.Open(); err != nil {
		return err
	}
	n.auth, err = identity.New(cfg.OIDC, n.logger)
	return err
}

func (n *node) reloadCredentials() {
	if n.certs != nil {
		n.certs.Reload()
	}
	if n.gossipKeys != nil {
		n.gossipKeys.Reload()
	}
}

// refusedOn returns what logs the connections that a port turns away, at a bounded rate.
func (n *node) refusedOn(port string) func(net.Addr, error) {
	sometimes := &rate.Sometimes{First: 20, Interval: 10 * time.Second}
	return func(from net.Addr, err error) {
		sometimes.Do(func() { n.logger.Warn("a TLS handshake failed", "port", port, "from", from.String(), "error", err) })
	}
}

// grpcSecurity returns the options of the gRPC port, and those of calls to other nodes.
func (n *node) grpcSecurity() ([]grpc.ServerOption, []grpc.DialOption) {
	if n.certs == nil {
		return nil, nil
	}
	return wire.ServerTLS(n.certs.Server(), n.refusedOn("grpc")), []grpc.DialOption{wire.TLS(n.certs.Peer(), nil)}
}

// loopback returns a client of this node's own gRPC port. It has the node's certificate, so the
// identity that a request on its Conn gives is believed, and a request with none is the node's own.
func (n *node) loopback() (*client.Client, error) {
	host, port, err := net.SplitHostPort(n.listen)
	if err != nil {
		return nil, err
	}
	if ip, _ := netip.ParseAddr(host); host == "" || ip.IsUnspecified() {
		host = "localhost"
	}
	cfg := client.Config{Endpoints: []string{net.JoinHostPort(host, port)}, Insecure: true}
	if n.certs != nil {
		cfg.TLS = n.certs.Peer()
	}
	return client.New(cfg)
}
