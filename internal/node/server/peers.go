package server

import (
	"sync"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/protocol/wire"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const maxPeerConns = 64

// peerConns keeps one connection to each of the other nodes' API addresses.
type peerConns struct {
	security []grpc.DialOption

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn
}

func (p *peerConns) get(address string) (*grpc.ClientConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn := p.conns[address]; conn != nil {
		return conn, nil
	}
	if p.conns == nil || len(p.conns) == maxPeerConns {
		p.reset()
	}
	conn, err := wire.Dial(address, wire.DialTCP, p.security...)
	if err == nil {
		p.conns[address] = conn
	}
	return conn, err
}

// ask makes a call that is safe to repeat, and finds the node unavailable only if it is so now.
// The kept connection cannot tell: between two tries to reconnect it fails each call at once, even
// if the node is back. So the last word is a new connection's.
func (p *peerConns) ask(address string, call func(*grpc.ClientConn) error) *pb.Refusal {
	kept, err := p.get(address)
	if err != nil {
		return refusal.From(err)
	}
	if r := refusal.From(call(kept)); r.GetCode() != pb.Code_CODE_UNAVAILABLE {
		return r
	}
	fresh, err := wire.Dial(address, wire.DialTCP, p.security...)
	if err != nil {
		return refusal.From(err)
	}
	defer func() { _ = fresh.Close() }()
	return refusal.From(call(fresh))
}

func (p *peerConns) reset() {
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns = map[string]*grpc.ClientConn{}
}

func (p *peerConns) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reset()
}
