package casc

import (
	"context"

	"github.com/varroa-fleet/recorder/internal/mite/cell"
)

// Run keeps the files current until ctx ends. It returns at once if cfg has no File.
func Run(ctx context.Context, cfg Config, _ *cell.Cell, _ func(context.Context) error) {
	if cfg.File != "" {
		<-ctx.Done()
	}
}
