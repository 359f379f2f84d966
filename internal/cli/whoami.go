package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
)

type whoamiView struct {
	// Kind is user, cell or node, or "unverified" for a cluster that believes any caller.
	Kind        string   `json:"kind"`
	Name        string   `json:"name"`
	Groups      []string `json:"groups"`
	Permissions []string `json:"permissions"`
}

func (a *app) whoamiCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "whoami",
		Short: "Say who the recorder takes you for, and what you may do",
		Long:  "Print the name and groups of your certificate or token, and each permission that you\nhold in some part of the fleet.",
		Example: `  varroactl whoami
  varroactl --token-file token whoami -o json`,
		Args: arguments(),
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			who, err := c.WhoAmI(ctx)
			if err != nil {
				return err
			}
			v := whoamiView{"unverified", who.Identity.GetName(), append([]string{}, who.Identity.GetGroups()...), append([]string{}, who.Permissions...)}
			if id := who.Identity; id != nil {
				v.Kind = strings.ToLower(strings.TrimPrefix(id.Kind.String(), "IDENTITY_KIND_"))
			}
			return a.print(v, table(v.rows()...))
		}),
	}
}

// rows gives each resource a line, with its verbs.
func (v whoamiView) rows() [][]string {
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
