package varroad

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/budget"
	"github.com/varroa-fleet/recorder/internal/cell/mite"
	"github.com/varroa-fleet/recorder/internal/flags/connect"
)

func miteCommand() *cobra.Command {
	var (
		cfg      mite.Config
		recorder connect.Options
		logs     logOptions
	)
	cmd := &cobra.Command{
		Use:   "mite",
		Short: "Run a cell's sidecar",
		Long: "Run a cell's sidecar: the loopback API that its builds call, and the driver that starts the builds sent to it.\n\n" +
			budget.MiteVariable + " bounds its wait for one answer (default and most: 9000).",
		Example: `  varroad mite --cell cell-a --instance "$POD_UID" --token-file /var/run/varroa/token \
      --endpoints 127.0.0.1:7400 --driver exec --items items.yaml --state-dir /var/lib/mite`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := cfg.Validate(); err != nil {
				return usageError{err}
			}
			logger := logs.logger(cmd.ErrOrStderr()).With("cell", cfg.Cell)
			if cfg.Budgets, err = budget.FromEnv(os.Getenv, logger); err != nil {
				return usageError{err}
			}
			c, err := recorder.Open(client.Config{Cell: cfg.Cell, Instance: cfg.Instance})
			if err != nil {
				return usageError{err}
			}
			defer func() { _ = c.Close() }()
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return mite.Run(ctx, cfg, c, logger)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	cfg.AddFlags(flags)
	recorder.AddFlags(flags)
	logs.addFlags(flags)
	return cmd
}
