package raftstore

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/hashicorp/raft"
)

// countingDisk fails each write once it has taken a number of them.
type countingDisk struct {
	raft.StableStore
	left int
}

func (d *countingDisk) Set(key, value []byte) error {
	if d.left--; d.left < 0 {
		return errors.New("the node has crashed")
	}
	return d.StableStore.Set(key, value)
}

func stableOn(t *testing.T, disk raft.StableStore) *stableStore {
	t.Helper()
	s, err := loadStableStore(disk, newLogStore(raft.NewInmemStore(), &watermark{file: nullFile{}}, newFaults()))
	must(t, err)
	must(t, s.retireCandidateKey())
	return s
}

// castVote makes the calls that Raft does.
func castVote(s raft.StableStore, term uint64, candidate string) error {
	if err := s.SetUint64([]byte(keyVoteTerm), term); err != nil {
		return err
	}
	return s.Set([]byte(keyVoteCandidate), []byte(candidate))
}

func expectVote(t *testing.T, s raft.StableStore, term uint64, candidate string) {
	t.Helper()
	gotTerm, err := s.GetUint64([]byte(keyVoteTerm))
	must(t, err)
	got, err := s.Get([]byte(keyVoteCandidate))
	must(t, err)
	if gotTerm != term || string(got) != candidate {
		t.Errorf("the vote is for %q in term %d, want %q in term %d", got, gotTerm, candidate, term)
	}
}

func TestAVoteIsStoredWholeOrNotAtAll(t *testing.T) {
	for writes := range 3 {
		disk := raft.NewInmemStore()
		must(t, castVote(stableOn(t, disk), 2, "p"))
		crashing := stableOn(t, &countingDisk{disk, writes})
		if err := castVote(crashing, 4, "q"); err == nil {
			expectVote(t, stableOn(t, disk), 4, "q")
		} else {
			expectError(t, crashing.log.faults.failure(), "store Raft's vote")
			expectVote(t, stableOn(t, disk), 2, "p")
		}
	}
}

// The first release uses raft.db as Raft's stable store, with nothing in between.
func TestAVoteSurvivesAnUpgradeAndTheWayBack(t *testing.T) {
	release, err := openBolt(t.TempDir()+"/raft.db", true)
	must(t, err)
	defer release.Close()
	must(t, errors.Join(castVote(release, 2, "p"), release.SetUint64([]byte(keyTerm), 4)))
	// It dies halfway through a vote for q.
	must(t, release.SetUint64([]byte(keyVoteTerm), 4))

	upgraded := stableOn(t, release)
	expectVote(t, upgraded, 4, unknownCandidate)
	if upgraded.term != 4 {
		t.Errorf("the term is %d, want 4", upgraded.term)
	}
	must(t, errors.Join(upgraded.SetUint64([]byte(keyTerm), 5), castVote(upgraded, 5, "q")))

	expectVote(t, release, 5, unknownCandidate)
	if term, err := release.GetUint64([]byte(keyTerm)); term != 5 {
		t.Errorf("the release reads the term as %d, %v", term, err)
	}
	must(t, castVote(release, 6, "p"))
	must(t, castVote(stableOn(t, release), 7, "q"))
	expectVote(t, release, 7, unknownCandidate)
}

func FuzzStableValue(f *testing.F) {
	term := binary.BigEndian.AppendUint64(nil, 7)
	f.Add(term)
	f.Add(appendChecksum([]byte(keyVoteTerm), append(term, "n1@a"...)))
	f.Add(appendChecksum([]byte(keyVoteTerm), nil))
	f.Fuzz(func(t *testing.T, value []byte) {
		disk := raft.NewInmemStore()
		must(t, disk.Set([]byte(keyVoteTerm), value))
		s, err := loadStableStore(disk, nil)
		if err != nil || len(value) == 0 {
			return
		}
		if _, intact := cutChecksum([]byte(keyVoteTerm), value); !intact && len(value) != 8 {
			t.Errorf("%x was accepted", value)
		}
		if s.vote.term != binary.BigEndian.Uint64(value) || len(s.vote.candidate) == 0 {
			t.Errorf("%x was read as %+v", value, s.vote)
		}
	})
}
