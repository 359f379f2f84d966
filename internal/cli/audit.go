package cli

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

type auditFilter struct {
	action, actor, target, run string
	since                      duration
}

func (f *auditFilter) keeps(v view.AuditEntry, now time.Time) bool {
	return (f.action == "" || v.Action == f.action || strings.HasPrefix(v.Action, f.action+".")) &&
		(f.actor == "" || v.Actor == f.actor) &&
		(f.target == "" || v.Target == f.target) &&
		(f.run == "" || v.Run == f.run) &&
		(!f.since.given || now.Sub(v.Time) <= f.since.value)
}

func (a *app) auditCommand() *cobra.Command {
	var filter auditFilter
	list := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List acts of administration, oldest first",
		Example: `  varroactl audit list --since 24h
  varroactl audit list --action fleetlock.force_released --target platform/deploy-prod -o json`,
		Args: arguments(),
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			now := time.Now()
			return printList(a, listing[view.AuditEntry]{
				key:    "entries",
				header: []string{"ID", "TIME", "ACTION", "ACTOR", "TARGET", "TENANT", "RUN", "REASON"},
				row: func(v view.AuditEntry) []string {
					return []string{strconv.FormatUint(v.ID, 10), v.Time.Format(time.RFC3339), v.Action, v.Actor, v.Target, v.Tenant, v.Run, v.Reason}
				},
				none: "no audit entries found",
			}, viewsOf(c.Audit(ctx), func(e *pb.AuditEntry) (view.AuditEntry, bool) {
				v := view.NewAuditEntry(e)
				return v, filter.keeps(v, now)
			}))
		}),
	}
	flags := list.Flags()
	flags.StringVar(&filter.action, "action", "", "only this `action`, or this family of actions, such as fleetlock")
	flags.StringVar(&filter.actor, "actor", "", "only acts of this `actor`")
	flags.StringVar(&filter.target, "target", "", "only acts on this `target`, such as OWNER/NAME")
	flags.StringVar(&filter.run, "run", "", "only acts that concern the run with this `id`")
	flags.Var(&filter.since, "since", "only acts that are at most this old")
	scope(list, "action", "actor", "target", "run", "since")
	return group("audit", "Read the audit log", list)
}
