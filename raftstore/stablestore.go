package raftstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"
)

// The keys under which hashicorp/raft keeps its term and its vote.
const (
	keyTerm          = "CurrentTerm"
	keyVoteTerm      = "LastVoteTerm"
	keyVoteCandidate = "LastVoteCand"
)

// unknownCandidate is no node's id. A vote for it can be neither repeated nor given to another.
const unknownCandidate = "?"

type vote struct {
	term      uint64
	candidate []byte
}

// stableStore keeps Raft's term and vote. Only Raft's main goroutine uses it.
//
// Raft stores a vote in two writes: the term, and then the candidate. A crash between them leaves a vote in the new
// term for an old candidate, which Raft would "repeat" without looking at that candidate's log. That can elect a
// leader that lacks committed entries. So the two are stored as one value, under keyVoteTerm.
//
// A value is a term in eight bytes, then for a vote its candidate, then a checksum. The first release wrote the
// eight bytes alone, and reads no further. It finds unknownCandidate under keyVoteCandidate, so a node that goes
// back to that release still does not vote twice.
type stableStore struct {
	disk raft.StableStore
	// log is waited for before each write, so that no promise is made on the strength of an unsynced entry.
	log *logStore

	term uint64
	vote vote
	// nextVoteTerm is the first half of a vote, which waits here for the second.
	nextVoteTerm uint64
}

func loadStableStore(disk raft.StableStore, log *logStore) (*stableStore, error) {
	s := &stableStore{disk: disk, log: log}
	var err error
	if s.term, _, err = s.read(keyTerm); err != nil {
		return nil, err
	}
	if s.vote.term, s.vote.candidate, err = s.read(keyVoteTerm); err != nil {
		return nil, err
	}
	if len(s.vote.candidate) == 0 {
		// What the first release left under keyVoteCandidate may be the candidate of an earlier term.
		s.vote.candidate = []byte(unknownCandidate)
	}
	return s, nil
}

// get returns nil for a key that was never set.
func (s *stableStore) get(key string) ([]byte, error) {
	value, err := s.disk.Get([]byte(key))
	if err != nil && err.Error() == "not found" { // the only mark that Raft's stores give this case
		return nil, nil
	}
	return value, err
}

func (s *stableStore) read(key string) (term uint64, rest []byte, err error) {
	value, err := s.get(key)
	if err != nil || value == nil {
		return 0, nil, err
	}
	if len(value) != 8 {
		var ok bool
		if value, ok = cutChecksum([]byte(key), value); !ok || len(value) < 8 {
			return 0, nil, fmt.Errorf("its record of Raft's %s is damaged", key)
		}
	}
	return binary.BigEndian.Uint64(value), value[8:], nil
}

func (s *stableStore) write(key string, term uint64, rest []byte) error {
	if err := s.log.settle(); err != nil {
		return err
	}
	value := append(binary.BigEndian.AppendUint64(nil, term), rest...)
	return s.disk.Set([]byte(key), appendChecksum([]byte(key), value))
}

// retireCandidateKey must be called before the first vote.
func (s *stableStore) retireCandidateKey() error {
	value, err := s.get(keyVoteCandidate)
	if err != nil || string(value) == unknownCandidate {
		return err
	}
	return s.disk.Set([]byte(keyVoteCandidate), []byte(unknownCandidate))
}

func (s *stableStore) saveTerm(term uint64) error {
	if term == s.term {
		return nil
	}
	if err := s.write(keyTerm, term, nil); err != nil {
		return err
	}
	s.term = term
	return s.log.watermark.set(func(p *promises) { p.Term = term })
}

func (s *stableStore) saveVote(v vote) error {
	if err := s.write(keyVoteTerm, v.term, v.candidate); err != nil {
		return err
	}
	s.vote = v
	return s.log.watermark.set(func(p *promises) { p.VoteTerm = v.term })
}

var errUnknownKey = errors.New("this key of Raft's stable store is not known here")

func (s *stableStore) GetUint64(key []byte) (uint64, error) {
	switch string(key) {
	case keyTerm:
		return s.term, nil
	case keyVoteTerm:
		return s.vote.term, nil
	}
	return 0, errUnknownKey
}

func (s *stableStore) Get(key []byte) ([]byte, error) {
	if string(key) != keyVoteCandidate {
		return nil, errUnknownKey
	}
	return s.vote.candidate, nil
}

func (s *stableStore) SetUint64(key []byte, term uint64) error {
	switch string(key) {
	case keyTerm:
		err := s.saveTerm(term)
		if err != nil {
			s.log.faults.halt(fmt.Errorf("store Raft's term: %w", err))
		}
		return err
	case keyVoteTerm:
		s.nextVoteTerm = term
		return nil
	}
	return errUnknownKey
}

func (s *stableStore) Set(key, candidate []byte) error {
	if string(key) != keyVoteCandidate {
		return errUnknownKey
	}
	err := s.saveVote(vote{s.nextVoteTerm, bytes.Clone(candidate)})
	if err != nil {
		s.log.faults.report(fmt.Errorf("store Raft's vote: %w", err))
	}
	return err
}
