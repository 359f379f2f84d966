package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"
)

// Messages of the recorder's log.
const (
	Snapshot = "took a snapshot"
	Takeover = "took over the leases"
	election = "the leader changed"
)

// Event is a line of a recorder node's log.
type Event struct {
	Time       time.Time     `json:"time"`
	Message    string        `json:"msg"`
	Took       time.Duration `json:"took"`
	StateBytes uint64        `json:"state_bytes"`
	Claims     int           `json:"claims"`
	Leader     string        `json:"leader"`
	Term       uint64        `json:"term"`
}

// Events returns the lines with this message since the node last started.
func (n *Node) Events(message string) (events []Event, err error) {
	log, err := os.ReadFile(string(n.log()))
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(log[n.logStart:]) {
		if !bytes.Contains(line, []byte(message)) || !bytes.HasSuffix(line, []byte("\n")) {
			continue
		}
		var e Event
		if err := json.Unmarshal(line, &e); err != nil {
			return nil, fmt.Errorf("read %s: %w", n.log(), err)
		}
		if e.Message == message {
			events = append(events, e)
		}
	}
	return events, nil
}

// tookOver returns nil once the leader of this term has started every lease, which it does while
// it serves calls.
func (n *Node) tookOver(term uint64) error {
	elections, err := n.Events(election)
	if err != nil {
		return err
	}
	takeovers, err := n.Events(Takeover)
	if err != nil {
		return err
	}
	// The two lines come from different goroutines, so a quick takeover may be logged first.
	const disorder = 250 * time.Millisecond
	won := slices.IndexFunc(elections, func(e Event) bool { return e.Term == term && e.Leader == n.Name })
	if won < 0 || len(takeovers) == 0 || takeovers[len(takeovers)-1].Time.Before(elections[won].Time.Add(-disorder)) {
		return fmt.Errorf("%s has not logged %q in term %d", n.Name, Takeover, term)
	}
	return nil
}
