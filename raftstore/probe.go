package raftstore

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"time"
)

// A probe is one byte. Its answer is two numbers, and touches neither Raft's loop nor the disk.
const (
	probeAnswerSize = 16
	probeTimeout    = time.Second
)

// probeAnswer is how far a node has come.
type probeAnswer struct {
	term    uint64
	applied uint64
}

func (s *Store[R]) serveProbes(conn net.Conn) {
	buffer := make([]byte, probeAnswerSize)
	for {
		if _, err := io.ReadFull(conn, buffer[:1]); err != nil {
			return
		}
		binary.BigEndian.PutUint64(buffer, s.raft.CurrentTerm())
		binary.BigEndian.PutUint64(buffer[8:], s.Applied())
		if _, err := conn.Write(buffer); err != nil {
			return
		}
	}
}

// prober asks one peer for its progress, over a connection that it keeps until ctx ends.
type prober struct {
	peers  *peers
	peer   NodeID
	conn   net.Conn
	forget func() bool
	buffer [probeAnswerSize]byte
}

func (p *prober) probe(ctx context.Context) (probeAnswer, error) {
	if p.conn == nil {
		conn, err := p.peers.dial(ctx, p.peer, connProbe)
		if err != nil {
			return probeAnswer{}, err
		}
		p.conn, p.forget = conn, context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	_ = p.conn.SetDeadline(time.Now().Add(probeTimeout))
	_, err := p.conn.Write(p.buffer[:1])
	if err == nil {
		_, err = io.ReadFull(p.conn, p.buffer[:])
	}
	if err != nil {
		// A late answer must never pass for the answer to a later probe.
		p.close()
		return probeAnswer{}, err
	}
	term, applied := binary.BigEndian.Uint64(p.buffer[:]), binary.BigEndian.Uint64(p.buffer[8:])
	return probeAnswer{term, applied}, nil
}

func (p *prober) close() {
	if p.conn != nil {
		p.forget()
		_ = p.conn.Close()
		p.conn = nil
	}
}

// probe asks a peer once.
func (p *peers) probe(ctx context.Context, peer NodeID) (probeAnswer, error) {
	one := &prober{peers: p, peer: peer}
	defer one.close()
	return one.probe(ctx)
}
