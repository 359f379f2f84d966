package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/web/mcp"
)

func (a *app) mcpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "mcp",
		Short: "Serve the Model Context Protocol on stdin and stdout",
		Long: `Serve tools on runs, locks and role bindings to an assistant that has started this
command. They act with this command's credentials, and as --tenant if that is given.`,
		Example: "  varroactl --endpoints n1.example.com --tls-ca ca.crt --token-file token mcp",
		RunE: a.connected(func(ctx context.Context, o ops.Direct, _ []string) error {
			return mcp.Serve(ctx, o.Ops, a.stdin, a.stdout)
		}),
	}
}
