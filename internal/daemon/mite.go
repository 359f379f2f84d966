package daemon

import "github.com/spf13/cobra"

func miteCommand() *cobra.Command {
	return &cobra.Command{Use: "mite", Short: "Run a cell's sidecar"}
}
