package client

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	defaultPort  = "7400"
	maxEndpoints = 16
)

// parseEndpoints returns each endpoint once, as host:port.
func parseEndpoints(raw []string, insecure bool) ([]string, *pb.Refusal) {
	var endpoints []string
	for _, endpoint := range raw {
		endpoint = strings.TrimSpace(endpoint)
		if endpoint == "" {
			continue
		}
		host, port, ok := splitEndpoint(endpoint)
		if !ok {
			return nil, refusal.Invalid("the endpoint %q is not of the form host:port", endpoint)
		}
		if !insecure && !isLoopback(host) {
			return nil, refusal.Invalid("the endpoint %q is not on loopback, so it needs TLS; "+
				"plain text goes elsewhere only with --insecure (Config.Insecure in Go)", endpoint)
		}
		if address := net.JoinHostPort(host, port); !slices.Contains(endpoints, address) {
			endpoints = append(endpoints, address)
		}
	}
	if len(endpoints) == 0 || len(endpoints) > maxEndpoints {
		return nil, refusal.Invalid("%d endpoints were given; a client takes 1 to %d", len(endpoints), maxEndpoints)
	}
	return endpoints, nil
}

func splitEndpoint(endpoint string) (host, port string, ok bool) {
	host, port, err := net.SplitHostPort(endpoint)
	if err != nil {
		host, port = strings.TrimSuffix(strings.TrimPrefix(endpoint, "["), "]"), defaultPort
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", "", false
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		return host, port, true
	}
	notInHostName := func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789-._", r)
	}
	return host, port, host != "" && !strings.ContainsFunc(strings.ToLower(host), notInHostName)
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}
