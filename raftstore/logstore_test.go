package raftstore

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"
)

func span(first, last, term uint64) (entries []*raft.Log) {
	for index := first; index <= last; index++ {
		entries = append(entries, logged(index, term, "x"))
	}
	return entries
}

func bounds(t *testing.T, log raft.LogStore) [2]uint64 {
	t.Helper()
	first, err := log.FirstIndex()
	must(t, err)
	last, err := log.LastIndex()
	must(t, err)
	return [2]uint64{first, last}
}

func TestOnlyALogThatLeadsUpToASnapshotIsKept(t *testing.T) {
	for _, kind := range []LogKind{LogBolt, LogWAL} {
		for _, c := range []struct {
			what        string
			index, term uint64
			want        [2]uint64
		}{
			{"just before the log", 4, 1, [2]uint64{5, 9}},
			{"within the log", 7, 2, [2]uint64{5, 9}},
			{"at its end", 9, 2, [2]uint64{5, 9}},
			{"of another term", 7, 3, [2]uint64{}},
			{"past the log", 20, 2, [2]uint64{}},
		} {
			t.Run(fmt.Sprint(kind, " ", c.what), func(t *testing.T) {
				t.Parallel()
				log := mustStart(t, t.TempDir(), kind, &ledger{}).log
				must(t, log.StoreLogs(span(5, 9, 2)))
				must(t, log.followSnapshot(position{c.index, c.term}))
				if got := bounds(t, log); got != c.want {
					t.Errorf("the log spans %v, want %v", got, c.want)
				}
				must(t, log.StoreLog(logged(max(c.index, c.want[1])+1, 3, "next")))
			})
		}
	}
}

func TestDeleteRangeInSteps(t *testing.T) {
	for _, kind := range []LogKind{LogBolt, LogWAL} {
		const last = 3 * compactStep
		log := mustStart(t, t.TempDir(), kind, &ledger{}).log
		must(t, log.StoreLogs(span(1, last, 1)))
		must(t, log.DeleteRange(1, last-10))
		must(t, log.DeleteRange(last-2, last))
		if got, want := bounds(t, log), [2]uint64{last - 9, last - 3}; got != want {
			t.Errorf("the %s log spans %v, want %v", kind, got, want)
		}
	}
}

// slowDisk finishes each write of entries when it is given that write's result.
type slowDisk struct {
	*raft.InmemStore
	results chan error
}

func (d slowDisk) StoreLogs(entries []*raft.Log) error {
	if err := <-d.results; err != nil {
		return err
	}
	return d.InmemStore.StoreLogs(entries)
}

// leaderLog returns the log of a leader with followers. Entries 1 to 2 are durable.
func leaderLog(t *testing.T) (*logStore, slowDisk, chan error) {
	disk := slowDisk{raft.NewInmemStore(), make(chan error)}
	durable := span(1, 2, 1)
	for _, entry := range durable {
		entry.Extensions = entryChecksum(entry)
	}
	must(t, disk.InmemStore.StoreLogs(durable))
	log := newLogStore(disk, &watermark{file: nullFile{}}, newFaults())
	log.disk = disk // the cache would hide the identity of an error
	log.mayOverlap = func() bool { return true }
	return log, disk, log.faults.first
}

// blocked starts a call, and checks that it does not return by itself.
func blocked(t *testing.T, call func() error) chan error {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- call() }()
	if synctest.Wait(); len(done) > 0 {
		t.Fatal("the call returned before the entry was durable")
	}
	return done
}

func TestNothingOvertakesAnOverlappedWrite(t *testing.T) {
	stable := func(s *logStore) *stableStore {
		disk, _ := s.disk.(slowDisk)
		return &stableStore{disk: disk, log: s}
	}
	for name, call := range map[string]func(*logStore) error{
		"a follower's answer": func(s *logStore) error { return s.awaitDurable(3) },
		"the next write":      func(s *logStore) error { return s.StoreLog(logged(5, 1, "x")) },
		"a vote":              func(s *logStore) error { return stable(s).Set([]byte(keyVoteCandidate), []byte("n2")) },
		"a new term":          func(s *logStore) error { return stable(s).SetUint64([]byte(keyTerm), 2) },
		"a truncation":        func(s *logStore) error { return s.DeleteRange(2, 4) },
		"closing":             (*logStore).settle,
	} {
		for _, result := range []error{nil, errors.New("the disk failed")} {
			t.Run(fmt.Sprint(name, " ", result), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					log, disk, failures := leaderLog(t)
					defer close(disk.results)
					must(t, log.StoreLogs(span(3, 4, 1)))
					done := blocked(t, func() error { return call(log) })
					vote, _ := disk.Get([]byte(keyVoteTerm))
					if term, _ := disk.Get([]byte(keyTerm)); vote != nil || term != nil || bounds(t, disk) != [2]uint64{1, 2} {
						t.Error("the call reached the disk before the entries")
					}
					disk.results <- result
					if err := <-done; !errors.Is(err, result) {
						t.Errorf("got %v, want %v", err, result)
					}
					if result != nil && (!errors.Is(<-failures, result) || !errors.Is(call(log), result)) {
						t.Error("the node goes on after a lost write")
					}
				})
			})
		}
	}
}

func TestAnOverlappedWriteCanBeReadAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, disk, _ := leaderLog(t)
		defer close(disk.results)
		must(t, log.StoreLogs(span(3, 4, 1)))
		must(t, log.awaitDurable(2))
		for index := range uint64(6) {
			var got raft.Log
			if err := log.GetLog(index, &got); (err == nil) != (index >= 1 && index <= 4) || err == nil && got.Index != index {
				t.Errorf("entry %d is %d, %v", index, got.Index, err)
			}
		}
		if got := bounds(t, log); got != [2]uint64{1, 4} {
			t.Errorf("the log spans %v", got)
		}
	})
}

func TestOnlyALeadersCommandsOverlap(t *testing.T) {
	for _, c := range []struct {
		leads bool
		kind  raft.LogType
	}{{false, raft.LogCommand}, {true, raft.LogConfiguration}, {true, raft.LogNoop}} {
		synctest.Test(t, func(t *testing.T) {
			log, disk, _ := leaderLog(t)
			log.mayOverlap = func() bool { return c.leads }
			done := blocked(t, func() error { return log.StoreLogs([]*raft.Log{logged(3, 1, "x"), {Index: 4, Type: c.kind}}) })
			close(disk.results)
			must(t, <-done)
		})
	}
}

func TestAFailedWriteStopsTheNodeAndEveryLaterWrite(t *testing.T) {
	log, disk, failures := leaderLog(t)
	log.mayOverlap = func() bool { return false }
	go func() {
		disk.results <- errors.New("segment is sealed")
		close(disk.results)
	}()
	expectError(t, log.StoreLogs(span(3, 4, 1)), "segment is sealed")
	expectError(t, <-failures, "write the Raft log: segment is sealed")
	expectError(t, log.StoreLogs(span(3, 4, 1)), "segment is sealed")
}
