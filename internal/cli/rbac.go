package cli

import "github.com/spf13/cobra"

func (a *app) rbacCommand() *cobra.Command {
	return group("rbac", "Work with the roles of Jenkins controllers", a.versionCommand())
}
