package cli

import "github.com/spf13/cobra"

func (a *app) poolsCommand() *cobra.Command {
	return group("pools", "Work with pools of locks", a.poolsImportCommand())
}
