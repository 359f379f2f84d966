package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops"
)

func (a *app) grantsCommand() *cobra.Command {
	var grant client.Grant
	var exact bool
	check := &cobra.Command{
		Use:   "check [--owner T] (--lock [OWNER/]NAME | --job PATH)",
		Short: "Ask whether a tenant may use a lock or a job",
		Long: "Exit with 0 if the tenant may use the lock or job, and with 1 and CROSS_TENANT if its\n" +
			"owner does not export it.",
		Example: `  varroactl --tenant payments grants check --owner platform --lock deploy-prod
  varroactl --tenant search grants check --owner platform --job images/base`,
		RunE: a.asTenant(func(ctx context.Context, o ops.Direct, _ []string) error {
			lock, err := a.parseTypedLock(grant.Lock, grant.Owner, exact)
			if err != nil {
				return err
			}
			grant.Owner, grant.Lock = lock.owner, lock.name
			r, err := o.CheckGrant(ctx, grant)
			what := "lock " + r.Lock
			if r.Job != "" {
				what = "job " + r.Job
			}
			return a.report(r, err, sentence("granted: %s may use the %s of %s", r.Tenant, what, r.Owner))
		}),
	}
	check.Flags().StringVar(&grant.Owner, "owner", "", "the `tenant` that owns the lock or job (default: the caller's)")
	check.Flags().StringVar(&grant.Lock, "lock", "", "the `lock`, as OWNER/NAME or NAME")
	check.Flags().StringVar(&grant.Job, "job", "", "the job's `path` within its owner")
	scope(check, "lock", "job")
	refuseEmpty(check, "owner")
	return group("grants", "Check what one tenant may use of another", withExact(check, &exact))
}
