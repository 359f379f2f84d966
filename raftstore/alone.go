package raftstore

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/raftstore/gossip"
)

// OpenAlone starts a cluster of one node that has no port, and keeps its log in memory. Only the state file goes
// into cfg.Dir, which must be empty. Nothing outlives Close, so it is for tests.
func OpenAlone[R any](cfg Config[R]) (*Store[R], error) {
	id, err := newIdentity(cfg.Name, "")
	if err != nil {
		return nil, err
	}
	id.Cluster, id.Founders = randomHex(8), []string{id.ID.Incarnation()}
	cfg.Expect = 1
	log := raft.NewInmemStore()
	return Start(cfg, Environment{
		Disk: Disk{
			Identity:     id,
			SaveIdentity: func(Identity) error { return nil },
			Log:          log,
			Stable:       log,
			Snapshots:    raft.NewInmemSnapshotStore(),
			Watermark:    nullFile{},
			Close:        func() error { return nil },
		},
		Listener: newIdleListener(),
		Dial: func(context.Context, string) (net.Conn, error) {
			return nil, errors.New("this node has no peers")
		},
		StartGossip: func(self gossip.Member) (Gossip, error) {
			self.Alive = true
			return loneGossip{self}, nil
		},
	})
}

// nullFile discards what is written. A watermark is read only at a restart.
type nullFile struct{}

func (nullFile) ReadAt([]byte, int64) (int, error)         { return 0, io.EOF }
func (nullFile) WriteAt(data []byte, _ int64) (int, error) { return len(data), nil }
func (nullFile) Sync() error                               { return nil }

// idleListener is a listener that no one can reach.
type idleListener struct {
	closed <-chan struct{}
	close  context.CancelFunc
}

func newIdleListener() idleListener {
	ctx, cancel := context.WithCancel(context.Background())
	return idleListener{ctx.Done(), cancel}
}

func (l idleListener) Accept() (net.Conn, error) { <-l.closed; return nil, net.ErrClosed }
func (l idleListener) Close() error              { l.close(); return nil }
func (idleListener) Addr() net.Addr              { return &net.TCPAddr{} }

// loneGossip knows of one node, which has its cluster from the start.
type loneGossip struct{ self gossip.Member }

func (g loneGossip) Alive() []gossip.Member                 { return []gossip.Member{g.self} }
func (g loneGossip) Lookup(id string) (gossip.Member, bool) { return g.self, id == g.self.ID }
func (loneGossip) Strangers() []gossip.Member               { return nil }
func (loneGossip) Announce(string, []string)                {}
func (loneGossip) Search(bool)                              {}
func (loneGossip) TriedAll() bool                           { return true }
func (loneGossip) Close() error                             { return nil }
