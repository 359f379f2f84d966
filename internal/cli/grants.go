package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
)

func (a *app) grantsCommand() *cobra.Command {
	var grant client.Grant
	check := &cobra.Command{
		Use:   "check --owner T (--lock NAME | --job PATH)",
		Short: "Ask whether a tenant may use a lock or a job",
		Long:  "Exit with 0 if the tenant may use the lock or job, and with 1 and CROSS_TENANT if its\nowner does not export it.",
		Example: `  varroactl --tenant payments grants check --owner platform --lock deploy-prod
  varroactl --tenant search grants check --owner platform --job images/base`,
		Args: arguments(),
		RunE: a.asTenant(func(ctx context.Context, c *client.Client, _ []string) error {
			if (grant.Lock == "") == (grant.Job == "") {
				return usagef("give one of --lock and --job")
			}
			if err := c.CheckGrant(ctx, grant); err != nil {
				return err
			}
			owner, what := cmp.Or(grant.Owner, a.tenant), "lock "+grant.Lock
			if grant.Job != "" {
				what = "job " + grant.Job
			}
			return a.print(struct {
				Granted bool   `json:"granted"`
				Tenant  string `json:"tenant"`
				Owner   string `json:"owner"`
				Lock    string `json:"lock,omitempty"`
				Job     string `json:"job,omitempty"`
			}{true, a.tenant, owner, grant.Lock, grant.Job}, sentence("granted: %s may use the %s of %s", a.tenant, what, owner))
		}),
	}
	check.Flags().StringVar(&grant.Owner, "owner", "", "the `tenant` that owns the lock or job (default: the caller's)")
	check.Flags().StringVar(&grant.Lock, "lock", "", "the lock's bare `name`")
	check.Flags().StringVar(&grant.Job, "job", "", "the job's `path` within its owner")
	scope(check, "lock", "job")
	refuseEmpty(check, "owner")
	return group("grants", "Check what one tenant may use of another", check)
}
