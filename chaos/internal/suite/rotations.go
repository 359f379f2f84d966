//go:build linux

package suite

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/varroa-fleet/recorder/chaos/internal/cluster"
)

// Rotations is what became of the credentials in a run with TLS.
type Rotations struct {
	// Retired counts the authorities, and so the gossip keys, that were replaced and dropped.
	Retired int `json:"retired"`
	// Reloads counts the times that a running node took up new TLS files.
	Reloads int `json:"reloads"`
}

// rotate makes the credentials, if the run has TLS, and replaces them until stop is called.
func (r *run) rotate(ctx context.Context) (credentials *cluster.Rotation, stop func() error, err error) {
	if !r.TLS {
		return nil, func() error { return nil }, nil
	}
	if credentials, err = cluster.NewRotation(filepath.Join(r.Dir, "pki")); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- credentials.Run(ctx) }()
	return credentials, func() error { cancel(); return <-done }, nil
}

func (r *run) countRotations() {
	if !r.TLS {
		return
	}
	counts := &Rotations{Retired: r.cluster.Credentials.Retired()}
	for _, n := range r.cluster.Nodes {
		counts.Reloads += n.Reloads()
	}
	if r.summary.Rotations = counts; r.passing() && (counts.Retired == 0 || counts.Reloads == 0) {
		r.violate(CheckEffect, fmt.Sprintf("%d authorities were retired and the nodes reloaded %d times, which shows nothing of rotation; run for 15s or more", counts.Retired, counts.Reloads))
	}
}
