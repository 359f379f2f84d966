package node

import (
	"strings"
	"testing"
)

func TestThePortsLeaveDescriptorsForTheLog(t *testing.T) {
	for openFiles, want := range map[int]connectionLimits{
		256:     {grpc: 93, http: 21, raft: 57},
		1024:    {grpc: 371, http: 85, raft: 227},
		1 << 20: {grpc: 915584, http: 130944, raft: 1024},
	} {
		if got, err := limitsFor(openFiles); got != want || err != nil {
			t.Errorf("%d files give %+v, %v; want %+v", openFiles, got, err, want)
		}
	}
	if _, err := limitsFor(255); err == nil || !strings.Contains(err.Error(), "ulimit -n") {
		t.Errorf("255 files give %v", err)
	}
}
