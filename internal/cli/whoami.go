package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/internal/ops"
)

func (a *app) whoamiCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "whoami",
		Short: "Say who the recorder takes you for, and what you may do",
		Long: "Print the name and groups of your certificate or token, and each permission that you\n" +
			"hold in some part of the fleet.",
		Example: `  varroactl whoami
  varroactl --token-file token whoami -o json`,
		RunE: a.connected(func(ctx context.Context, o ops.Direct, _ []string) error {
			self, err := o.WhoAmI(ctx, ops.None{})
			return a.report(self, err, table(selfRows(self)...))
		}),
	}
}

// selfRows gives each resource a line, with its verbs.
func selfRows(v ops.Self) [][]string {
	rows := [][]string{{"Kind", v.Kind}, {"Name", v.Name}, {"Groups", strings.Join(v.Groups, ", ")}}
	if len(v.Permissions) == 0 {
		return append(rows, []string{"May", "nothing"})
	}
	last := ""
	for _, permission := range v.Permissions {
		if resource, verb, _ := strings.Cut(permission, ":"); resource == last {
			rows[len(rows)-1][1] += ", " + verb
		} else {
			rows, last = append(rows, []string{"May", resource + ": " + verb}), resource
		}
	}
	return rows
}
