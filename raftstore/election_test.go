package raftstore

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

const testTimeout = 320 * time.Millisecond

func TestVotersStandForElectionInTurn(t *testing.T) {
	voters := []NodeID{"a", "b", "c", "d"}
	for self, turn := range map[NodeID]int{"a": 0, "c": 1, "d": 2, "a learner": 0} {
		want := testTimeout + time.Duration(turn)*20*time.Millisecond
		if got := electionDelay(testTimeout, voters, "b", self); got != want {
			t.Errorf("%s stands after %s, want %s", self, got, want)
		}
	}
}

func TestARefusedPreVoteIsAskedForOnceMore(t *testing.T) {
	for _, c := range []struct {
		answer raft.RequestPreVoteResponse
		calls  int
	}{
		{raft.RequestPreVoteResponse{Term: 4, Granted: true}, 1},
		{raft.RequestPreVoteResponse{Term: 5}, 1},
		{raft.RequestPreVoteResponse{Term: 3}, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			network := loopbackTransport(nil)
			defer func() { must(t, network.Close()) }()
			began, done := time.Now(), make(chan error)
			go func() {
				done <- network.RequestPreVote("b", "b", &raft.RequestPreVoteRequest{Term: 4}, new(raft.RequestPreVoteResponse))
			}()
			for range c.calls {
				rpc := <-network.Consumer()
				rpc.Respond(&c.answer, nil)
			}
			must(t, <-done)
			if took := time.Since(began); took != time.Duration(c.calls-1)*testTimeout/4 {
				t.Errorf("%+v: the call took %s", c.answer, took)
			}
		})
	}
}

func TestOnlyACallThatFailsAtOnceIsRepeated(t *testing.T) {
	for takes, want := range map[time.Duration]int{0: 1 + pooledConns, rpcTimeout: 1} {
		synctest.Test(t, func(t *testing.T) {
			calls := 0
			err := retryStaleConns(func() error {
				calls++
				time.Sleep(takes)
				return errors.New("broken pipe")
			})
			if expectError(t, err, "broken pipe"); calls != want {
				t.Errorf("a call that fails after %s was made %d times, want %d", takes, calls, want)
			}
		})
	}
}
