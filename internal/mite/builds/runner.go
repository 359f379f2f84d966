// Package builds is the part of a mite that looks after its cell's builds.
package builds

import (
	"context"
	"errors"

	"github.com/varroa-fleet/recorder/internal/mite/cell"
	"github.com/varroa-fleet/recorder/internal/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Runner looks after one cell's builds.
type Runner struct{}

// New checks the configuration.
func New(cfg Config, _ *cell.Cell, _ API) (*Runner, error) { return &Runner{}, cfg.Validate() }

// Run works until ctx ends. It then stops the exec driver's builds and reports them, which can take
// 20 s: wait for it before closing the API and the client.
func (r *Runner) Run(ctx context.Context) { <-ctx.Done() }

// ReloadJenkins has Jenkins read its JCasC files again.
func (r *Runner) ReloadJenkins(context.Context) error { return errors.ErrUnsupported }

// RunOf returns the run of a build that is calling the mite, and records it if it has none.
func (r *Runner) RunOf(context.Context, Build) (*pb.Run, *pb.Refusal) {
	return nil, refusal.Unavailable("builds are not recorded yet")
}
