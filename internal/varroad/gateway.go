package varroad

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/cell/budget"
	"github.com/varroa-fleet/recorder/internal/cell/gateway"
	"github.com/varroa-fleet/recorder/internal/flags/connect"
)

func gatewayCommand() *cobra.Command {
	var (
		cfg      gateway.Config
		recorder connect.Options
		logs     logOptions
	)
	cmd := &cobra.Command{
		Use:   "gateway",
		Short: "Run the stateless hop between mites and the recorder",
		Long: "Run the stateless hop between mites and the recorder. Any number may run.\n\n" +
			budget.GatewayVariable + " bounds its wait for one answer (default: 8500).",
		Example: "  varroad gateway --listen 127.0.0.1:7440 --insecure --endpoints 127.0.0.1:7400,127.0.0.1:7410,127.0.0.1:7420",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			logger := logs.logger(cmd.ErrOrStderr())
			c, err := openGateway(&cfg, recorder, logger)
			if err != nil {
				return usageError{err}
			}
			defer func() { _ = c.Close() }()
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return gateway.Run(ctx, cfg, c, logger)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&cfg.Listen, "listen", "127.0.0.1:7440", "the gRPC `address` for mites")
	flags.StringVar(&cfg.HTTPListen, "http-listen", "", "the plain HTTP `address` of /healthz and /readyz (default: the gRPC port + 1)")
	recorder.AddFlags(flags)
	flags.Lookup("insecure").Usage = "speak plain text and believe every caller"
	logs.addFlags(flags)
	return cmd
}

// openGateway completes cfg, and returns the gateway's client.
func openGateway(cfg *gateway.Config, recorder connect.Options, logger *slog.Logger) (*client.Client, error) {
	host, digits, err := net.SplitHostPort(cfg.Listen)
	port, _ := strconv.Atoi(digits)
	if err != nil || port < 1 || port > 65535 {
		return nil, fmt.Errorf("--listen %q is not host:port with a port from 1 to 65535", cfg.Listen)
	}
	cfg.HTTPListen = cmp.Or(cfg.HTTPListen, net.JoinHostPort(host, strconv.Itoa(port+1)))
	budgets, err := budget.FromEnv(os.Getenv, logger)
	if err != nil {
		return nil, err
	}
	cfg.Budget = budgets.Gateway
	settings := client.Config{CallTimeout: cfg.Budget}
	if recorder.Insecure == recorder.TLS.Given() {
		return nil, errors.New("a gateway starts either with --tls-cert, --tls-key and --tls-ca, or with --insecure")
	}
	if !recorder.Insecure {
		recorder.TLS.Serves, recorder.TLS.Logger = certs.Gateway, logger
		if cfg.TLS, err = recorder.TLS.Open(); err != nil {
			return nil, err
		}
		settings.TLS = cfg.TLS.Client()
	}
	return recorder.Open(settings)
}
