package raftstore

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

// slowLedger applies an entry only once it is let.
type slowLedger struct {
	ledger
	let chan struct{}
}

func (l *slowLedger) Apply(index uint64, now time.Time, commands [][]byte) ([]string, error) {
	<-l.let
	return l.ledger.Apply(index, now, commands)
}

// A follower can apply a committed entry, and show it to a watcher, before its leader has.
func TestAReadWaitsForAnEntryThatIsCommittedAndNotYetApplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		machine := &slowLedger{let: make(chan struct{})}
		s := &Store[string]{cfg: Config[string]{Now: time.Now}, storage: &storage[string]{machine: machine}}
		config, log, snapshots := raft.DefaultConfig(), raft.NewInmemStore(), raft.NewInmemSnapshotStore()
		config.LocalID, config.LogOutput = "n1", io.Discard
		address, transport := raft.NewInmemTransport("")
		err := raft.BootstrapCluster(config, log, log, snapshots, transport, raft.Configuration{Servers: []raft.Server{{ID: "n1", Address: address}}})
		must(t, err)
		s.raft, err = raft.NewRaft(config, s.storage, log, log, snapshots, transport)
		must(t, err)
		defer func() { must(t, s.raft.Shutdown().Error()) }()
		<-s.raft.LeaderCh()
		synctest.Wait()
		l := &Leadership[string]{store: s, term: s.raft.CurrentTerm(), ctx: t.Context()}
		l.CatchUp(t.Context()) // Raft's own entries hold nothing up

		go func() { _, _, _ = l.commit(&entry{}, func() {}) }()
		synctest.Wait()
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if l.CatchUp(impatient); impatient.Err() == nil {
			t.Error("a read went ahead of a committed entry")
		}
		time.AfterFunc(time.Second, func() { close(machine.let) })
		if l.CatchUp(t.Context()); s.Applied() != s.raft.CommitIndex() {
			t.Errorf("the state is at %d, and %d is committed", s.Applied(), s.raft.CommitIndex())
		}
	})
}

func TestAFloodOfReadsLeavesRoomForEssentialOnes(t *testing.T) {
	// Its peer never answers.
	l := &Leadership[string]{reads: reads{peers: map[NodeID]*witness{"n2": {}}}}
	for _, urgency := range []Urgency{Ordinary, Essential} {
		for i := range maxWaitingReads + 1 {
			if err := l.Confirm(urgency, func(error) {}); errors.Is(err, ErrBusy) != (i == maxWaitingReads) {
				t.Fatalf("read %d of urgency %d gave %v", i, urgency, err)
			}
		}
	}
}
