package raftstore

import (
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

// Each test shows a behaviour of hashicorp/raft that this package overrides or relies on, and fails if a new version
// of the library changes it.

var quiet = slog.New(slog.DiscardHandler)

// See stableStore.
func TestLibraryRepeatsATornVoteWithoutCheckingTheLog(t *testing.T) {
	bare(t, func(t *testing.T, s *subject) {
		s.expect(s.askVote("other", 2, position{1, 1}), "the first vote was refused")
		s.expect(s.append(3, position{1, 1}, 3, span(2, 3, 3)...), "the entries were refused")
		var writes []string
		s.disk.setHook(func(key string) error {
			if writes = append(writes, key); key == keyVoteCandidate {
				return errCrashed
			}
			return nil
		})
		s.askVote("leader", 4, position{3, 3})
		s.expect(len(writes) == 3 && writes[0] == keyTerm && writes[1] == keyVoteTerm, "a vote is stored in a new way")
		s.expectFault(s.askVote("other", 4, position{1, 1}), "votes for a candidate that lacks committed entries")
	})
}

// See skipSnapshotted.
func TestLibraryRefusesAnAppendThatIsResentAfterASnapshot(t *testing.T) {
	bareAndOverridden(t, func(t *testing.T, s *subject) {
		s.expect(s.install(2, position{10, 2}), "the snapshot was refused")
		s.expect(s.append(2, position{10, 2}, 12, span(11, 12, 2)...), "the entries were refused")
		s.expectFault(!s.append(2, position{10, 2}, 13, span(11, 13, 2)...), "refuses entries that it has just taken")
		s.expectFault(!s.append(2, position{7, 2}, 14, span(8, 14, 2)...), "refuses entries from before its snapshot")
		s.expectFault(s.machine.Applied() != 14, "stays behind")
	})
}

// See limitCommit.
func TestLibraryCommitsEntriesThatNoAppendHasMatched(t *testing.T) {
	bareAndOverridden(t, func(t *testing.T, s *subject) {
		s.expect(s.append(2, position{1, 1}, 0, span(2, 4, 2)...), "the entries were refused")
		// The next leader has entry 2, and has committed entries 3 and 4 of its own.
		s.expect(s.append(3, position{2, 2}, 4), "the empty append was refused")
		s.expectFault(s.machine.Applied() != 2, "applies the entries of a deposed leader")
	})
}

// See inbox.installSnapshot.
func TestLibraryInstallsASnapshotThatIsOlderThanItsState(t *testing.T) {
	bareAndOverridden(t, func(t *testing.T, s *subject) {
		s.expect(s.append(2, position{1, 1}, 9, span(2, 9, 2)...), "the entries were refused")
		s.expect(s.install(2, position{5, 2}), "the snapshot was refused")
		s.expectFault(s.machine.Applied() != 9, "goes back to an older state")
		s.expect(!s.install(1, position{5, 2}), "a snapshot of a deposed leader was accepted")
	})
}

// See logStore.followSnapshot.
func TestLibraryKeepsALogThatConflictsWithASnapshot(t *testing.T) {
	bareAndOverridden(t, func(t *testing.T, s *subject) {
		s.expect(s.append(2, position{1, 1}, 0, span(2, 9, 2)...), "the entries were refused")
		s.expect(s.install(3, position{5, 3}), "the snapshot was refused")
		s.expectFault(s.disk.GetLog(4, new(raft.Log)) == nil, "keeps entries that were never committed")
		s.expectFault(!s.append(3, position{5, 3}, 6, span(6, 6, 3)...), "refuses the entry after the snapshot")
		s.expectFault(s.LastIndex() != 6, "believes that its log ends at entry 9")
	})
}

// See snapshotStore.busy.
func TestLibraryTakesTheLastSnapshotToEndForTheNewest(t *testing.T) {
	bare(t, func(t *testing.T, s *subject) {
		s.expect(s.append(2, position{1, 1}, 3, span(2, 3, 2)...), "the entries were refused")
		slow := &slowSnapshots{s.snapshots.SnapshotStore, make(chan struct{})}
		s.snapshots.SnapshotStore = slow
		own := s.Snapshot()
		synctest.Wait()
		s.expect(s.install(2, position{10, 2}), "the snapshot was refused")
		close(slow.finish)
		must(t, own.Error())
		s.expectFault(s.LastIndex() == 3, "forgets the snapshot that it installed")
	})
	synctest.Test(t, func(t *testing.T) {
		s := newSubject(t, true)
		s.snapshots.busy.lock()
		s.expect(!s.install(2, position{10, 2}), "a snapshot was installed while another was being taken")
	})
}

// slowSnapshots holds up a snapshot of the first few entries.
type slowSnapshots struct {
	raft.SnapshotStore
	finish chan struct{}
}

func (s *slowSnapshots) Create(
	version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, t raft.Transport,
) (raft.SnapshotSink, error) {
	if index < 10 {
		<-s.finish
	}
	return s.SnapshotStore.Create(version, index, term, members, membersIndex, t)
}

// See inbox.receiveSnapshot.
func TestLibraryWaitsForEverForTheRestOfASnapshot(t *testing.T) {
	bareAndOverridden(t, func(t *testing.T, s *subject) {
		call := snapshotCall(t, 2, position{10, 2})
		silent, connection := io.Pipe()
		defer connection.Close()
		call.Reader = silent
		s.send(call)
		time.Sleep(rpcTimeout + time.Second)
		vote := s.send(raft.RPC{Command: &raft.RequestVoteRequest{RPCHeader: from("other"), Term: 3}})
		s.expectFault(len(vote) == 0, "answers no one while a dead leader's connection is open")
	})
}

// See passAsVoter.
func TestLibraryRefusesACandidateWhosePromotionItMissed(t *testing.T) {
	bareAndOverridden(t, func(t *testing.T, s *subject) {
		s.expectFault(!s.askPreVote("promoted", 3, position{9, 2}), "refuses a pre-vote to the only node that could lead")
		s.expect(!s.askVote("removed", 3, position{}), "a candidate with a shorter log got a vote")
		s.expectFault(!s.askVote("promoted", 3, position{9, 2}), "refuses a vote to the only node that could lead")
		if s.inbox != nil {
			s.expect(!s.askVote("other", 3, position{9, 2}), "two candidates got the vote of one term")
		}
	})
}

// See inbox.forsakenLeader.
func TestLibraryLetsAFailedSuccessorRememberADeadLeader(t *testing.T) {
	bareAndOverridden(t, func(t *testing.T, s *subject) {
		s.peers.refuseVotes.Store(true)
		s.expect(s.append(2, position{1, 1}, 0), "the append was refused")
		<-s.send(raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: from("leader")}})
		s.expect(s.append(3, position{1, 1}, 0), "the append of the term's winner was refused")
		time.Sleep(time.Hour)
		s.expectFault(!s.askPreVote("other", 4, position{9, 3}), "refuses a pre-vote long after its leader has died")
		s.expectFault(!s.askVote("other", 4, position{9, 3}), "refuses a vote long after its leader has died")
	})
}

// See inbox.route.
func TestLibraryObeysATimeoutNowFromAnyone(t *testing.T) {
	bareAndOverridden(t, func(t *testing.T, s *subject) {
		s.expect(s.append(2, position{1, 1}, 0), "the append was refused")
		<-s.send(raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: from("other")}})
		s.expectFault(s.CurrentTerm() > 2, "deposes its leader at the word of a former one")
		<-s.send(raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: from("leader")}})
		s.expect(s.State() == raft.Leader, "the node did not obey its leader")
	})
}

// See transport.SetHeartbeatHandler.
func TestLibraryLetsAHeartbeatRaceWithAChangeOfTerm(t *testing.T) {
	bareAndOverridden(t, func(t *testing.T, s *subject) {
		handle, slow := s.peers.heartbeat, make(chan struct{})
		if s.inbox != nil {
			handle = s.inbox.heartbeat
		}
		var writes atomic.Int32
		s.disk.setHook(func(string) error {
			if writes.Add(1) == 1 {
				<-slow
			}
			return nil
		})
		heartbeat := &raft.AppendEntriesRequest{RPCHeader: from("leader"), Term: 2}
		go handle(raft.RPC{Command: heartbeat, RespChan: make(chan raft.RPCResponse, 1)})
		synctest.Wait()
		s.send(raft.RPC{Command: &raft.AppendEntriesRequest{RPCHeader: from("other"), Term: 3}})
		close(slow)
		synctest.Wait()
		s.expectFault(s.CurrentTerm() == 2, "goes back to an earlier term")
	})
}

// See watchLeader and transport.RequestPreVote.
func TestLibraryChecksItsLeaderWhenItsTimeoutIsLowered(t *testing.T) {
	bare(t, func(t *testing.T, s *subject) {
		s.expect(s.append(2, position{1, 1}, 0), "the append was refused")
		time.Sleep(time.Second)
		s.expectFault(!s.askPreVote("other", 3, position{1, 1}), "refuses a pre-vote until it has given up on its leader")

		time.Sleep(time.Minute - time.Second - time.Nanosecond)
		settings := s.ReloadableConfig()
		settings.HeartbeatTimeout *= 2
		settings.ElectionTimeout *= 2
		must(t, s.ReloadConfig(settings))
		time.Sleep(time.Nanosecond)
		settings.HeartbeatTimeout /= 2
		must(t, s.ReloadConfig(settings))
		synctest.Wait()
		s.expect(s.CurrentTerm() == 3, "a lowered timeout no longer makes a follower check its last contact")
	})
}

// See logStore.
func TestLibrarySyncsAnEntryBeforeItSendsIt(t *testing.T) {
	bare(t, func(t *testing.T, s *subject) {
		s.lead()
		var sent atomic.Bool
		s.peers.setHook(func(_ raft.ServerID, req *raft.AppendEntriesRequest) error {
			sent.CompareAndSwap(false, len(req.Entries) > 0)
			return nil
		})
		s.disk.setHook(func(string) error { time.Sleep(time.Second); return nil })
		applied := s.Apply(logged(0, 2, "x").Data, 0)
		time.Sleep(time.Second - time.Millisecond)
		s.expectFault(!sent.Load(), "waits for two disks in turn")
		must(t, applied.Error())
	})
}

// See transport.AppendEntries. The early return of logStore.StoreLogs is safe only because of this.
func TestLibraryCommitsNothingUntilAFollowersAnswerIsReturned(t *testing.T) {
	bare(t, func(t *testing.T, s *subject) {
		s.lead()
		before, held := s.CommitIndex(), make(chan struct{})
		s.peers.setHook(func(_ raft.ServerID, req *raft.AppendEntriesRequest) error {
			if len(req.Entries) > 0 {
				<-held
			}
			return nil
		})
		applied := s.Apply(logged(0, 2, "x").Data, 0)
		time.Sleep(30 * time.Second)
		committedEarly := s.CommitIndex() > before
		close(held)
		s.expect(!committedEarly, "an entry was committed on the strength of heartbeats")
		must(t, applied.Error())
	})
	synctest.Test(t, func(t *testing.T) {
		network := loopbackTransport(nil)
		defer func() { must(t, network.Close()) }()
		_, err := network.AppendEntriesPipeline("b", "b")
		expectError(t, err, raft.ErrPipelineReplicationNotSupported.Error())
	})
}

// See transport.AppendEntries.
func TestLibraryBacksOffForSecondsFromAFollowerThatWasDown(t *testing.T) {
	bare(t, func(t *testing.T, s *subject) {
		s.lead()
		var calls atomic.Int32
		s.peers.setHook(func(to raft.ServerID, req *raft.AppendEntriesRequest) error {
			if to != "other" || req.PrevLogEntry == 0 {
				return nil
			}
			calls.Add(1)
			return errCrashed
		})
		time.Sleep(time.Minute)
		calls.Store(0)
		time.Sleep(9 * time.Second)
		s.expectFault(calls.Load() <= 1, "calls a follower that failed only every 10 s")
	})
}

// See transport.AppendEntries.
func TestLibrarySendsTheNextLeadersEntriesUnderItsOwnTerm(t *testing.T) {
	bare(t, func(t *testing.T, s *subject) {
		s.lead()
		var mixed atomic.Bool
		s.peers.setHook(func(_ raft.ServerID, req *raft.AppendEntriesRequest) error {
			if len(req.Entries) > 0 && req.Entries[0].Term > req.Term {
				mixed.Store(true)
			}
			if req.PrevLogEntry == 0 {
				return nil
			}
			return errCrashed
		})
		s.Apply(logged(0, 2, "x").Data, 0)
		// Raft is backing off when it is deposed, and reads its log afterwards.
		time.Sleep(30 * time.Second)
		s.expect(s.append(3, position{2, 2}, 0, span(3, 3, 3)...), "the next leader's entry was refused")
		time.Sleep(11 * time.Second)
		s.expectFault(mixed.Load(), "replicates after it has been deposed")
	})
	synctest.Test(t, func(t *testing.T) {
		network := loopbackTransport(nil)
		defer func() { must(t, network.Close()) }()
		err := network.AppendEntries("b", "b", &raft.AppendEntriesRequest{Term: 2, PrevLogEntry: 1}, nil)
		expectError(t, err, ErrNotLeader.Error())
	})
}

// See readQuorum.
func TestLibraryVerifiesALeaderWithAHeartbeatFromBeforeTheRead(t *testing.T) {
	bare(t, func(t *testing.T, s *subject) {
		s.lead()
		var cutOff atomic.Bool
		late := make(chan struct{})
		s.peers.setHook(func(raft.ServerID, *raft.AppendEntriesRequest) error {
			if cutOff.Load() {
				return errCrashed
			}
			<-late
			return nil
		})
		time.Sleep(15 * time.Second) // for a heartbeat to be sent
		cutOff.Store(true)
		read := s.VerifyLeader()
		synctest.Wait()
		close(late)
		s.expectFault(read.Error() == nil, "confirms a read although no peer has been reached since it began")
	})
}

// See Leadership.Transfer and transport.TimeoutNow.
func TestLibraryRefusesWritesUntilATransfersCallReturns(t *testing.T) {
	bare(t, func(t *testing.T, s *subject) {
		s.lead()
		hung := make(chan struct{})
		defer close(hung)
		s.peers.setHook(func(_ raft.ServerID, req *raft.AppendEntriesRequest) error {
			if req == nil {
				<-hung
			}
			return nil
		})
		expectError(t, s.LeadershipTransferToServer("other", "other").Error(), "timeout")
		time.Sleep(time.Minute)
		err := s.Apply(logged(0, 2, "x").Data, 0).Error()
		s.expectFault(errors.Is(err, raft.ErrLeadershipTransferInProgress), "refuses writes after a transfer timed out")
	})
	synctest.Test(t, func(t *testing.T) {
		network, began := loopbackTransport(nil), time.Now()
		defer func() { must(t, network.Close()) }()
		err := network.TimeoutNow("b", "b", &raft.TimeoutNowRequest{}, nil)
		if expectError(t, err, "deadline"); time.Since(began) != testTimeout {
			t.Errorf("the call took %s", time.Since(began))
		}
	})
}

// See Leadership.Transfer, which never leaves Raft waiting for a successor, and Leadership.commitLocked.
func TestLibraryRefusesWritesForGoodAfterTwoTransfersToAHungFollower(t *testing.T) {
	// The goroutine that Raft leaks is the fault, and it makes synctest panic at the end.
	defer func() {
		if recover() == nil {
			t.Error("hashicorp/raft no longer leaks the goroutine of a transfer")
		}
	}()
	bare(t, func(t *testing.T, s *subject) {
		s.lead()
		hung := make(chan struct{})
		s.peers.setHook(func(to raft.ServerID, req *raft.AppendEntriesRequest) error {
			if to == "other" && len(req.Entries) > 0 {
				<-hung
			}
			return nil
		})
		must(t, s.Apply(logged(0, 2, "x").Data, 0).Error())
		for range 2 {
			expectError(t, s.LeadershipTransferToServer("other", "other").Error(), "timeout")
			synctest.Wait()
		}
		s.append(3, position{}, 0)
		close(hung)
		s.lead()
		err := s.Apply(logged(0, 4, "x").Data, 0).Error()
		s.expectFault(errors.Is(err, raft.ErrLeadershipTransferInProgress), "refuses writes in its next term too")
	})
}

// See logStore.write and faults.halt.
func TestLibraryIgnoresAFailedLogAndPanicsAtAFailedTerm(t *testing.T) {
	bare(t, func(t *testing.T, s *subject) {
		s.disk.setHook(func(what string) error {
			if what == "log" {
				return errCrashed
			}
			return nil
		})
		s.expect(!s.append(2, position{1, 1}, 2, span(2, 2, 2)...), "an entry that was not stored was acknowledged")
		s.expectFault(s.append(2, position{1, 1}, 0), "goes on as a follower that can store nothing")

		s.disk.setHook(func(string) error { return errCrashed })
		defer func() { s.expectFault(recover() != nil, "panics if it cannot store its term") }()
		_, _ = raft.NewRaft(subjectConfig(), bareFSM{}, s.disk, s.disk, s.snapshots, s.peers)
	})
}

// See storage.recordStart.
func TestLibraryCannotFinishAFoundingThatCrashed(t *testing.T) {
	root := t.TempDir()
	found := func(n *offline, log raft.LogStore) error {
		return raft.BootstrapCluster(subjectConfig(), log, n.stable, n.snapshots, nil, threeMembers)
	}
	n := mustStart(t, root, "", &ledger{})
	crashing := &hookedDisk{InmemStore: raft.NewInmemStore(), hook: func(string) error { return errCrashed }}
	expectError(t, found(n, crashing), "crashed")
	expectError(t, found(n, n.log), raft.ErrCantBootstrap.Error())
	n.stop()
	n = mustStart(t, root, "", &ledger{})
	must(t, found(n, n.log))
}

// See Leadership.reconfigure.
func TestLibraryTakesNoSnapshotRightAfterAChangeOfMembers(t *testing.T) {
	bare(t, func(t *testing.T, s *subject) {
		s.lead()
		must(t, s.Apply(logged(0, 2, "x").Data, 0).Error())
		must(t, s.AddNonvoter("new", "new", 0, 0).Error())
		s.expectFault(s.Snapshot().Error() != nil, "refuses a snapshot until a command has followed the change")
		must(t, s.Apply(logged(0, 2, "x").Data, 0).Error())
		must(t, s.Snapshot().Error())
	})
}

// See openSnapshotFiles.
func TestLibraryLeavesAHalfWrittenSnapshot(t *testing.T) {
	files := newSnapshotFiles(t)
	sink, _ := writeLarge(t, files, 7)
	root, half := filepath.Dir(files.dir), filepath.Join(files.dir, sink.ID()+".tmp")
	_, err := raft.NewFileSnapshotStore(root, keptSnapshots, io.Discard)
	must(t, err)
	_, err = os.Stat(half)
	must(t, err)
	_, err = openSnapshotFiles(root, raftLogger(quiet))
	must(t, err)
	_, err = os.Stat(half)
	expectError(t, err, "no such file")
}
