package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/internal/ops"
)

func (a *app) freezeCommand() *cobra.Command {
	var in ops.Freeze
	var until deadline
	cmd := &cobra.Command{
		Use:   "freeze (OWNER/NAME | OWNER/GLOB --pattern) --reason TEXT",
		Short: "Let a lock's holders finish, and no one new in",
		Long: `Let a lock's holders finish, and let no one new in until "locks thaw" or --until.
Waiters keep their places and see the reason. The audit log keeps who did it and why.

With --pattern the name is a glob, with * and ?, and the freeze covers each lock of
that owner that matches, now or later. That includes the members of pools.`,
		Example: `  varroactl locks freeze platform/deploy-prod --reason "incident 4711" --until 2h
  varroactl locks freeze 'platform/deploy-*' --pattern --reason "holidays" --until 14d`,
		Args: arguments("OWNER/NAME"),
		RunE: a.connected(func(ctx context.Context, o ops.Direct, args []string) error {
			in.Lock, in.Until = args[0], until.at
			frozen, err := o.Freeze(ctx, in)
			text := fmt.Sprintf("%s frozen until %s", targetName(frozen.Lock, in.Pattern), cmp.Or(until.String(), "it is thawed"))
			if frozen.Holders != nil {
				text += fmt.Sprintf("; it matches %s", count(*frozen.Holders, "present holder"))
			}
			return a.report(frozen, err, sentence("%s", text))
		}),
	}
	cmd.Flags().StringVar(&in.Reason, "reason", "", "`text` for waiters and the audit log")
	cmd.Flags().Var(&until, "until",
		"when the freeze ends by itself: a duration, or a time such as 2030-01-31T18:00:00Z (default: never)")
	require(cmd, "reason")
	return scopeAll(withTarget(withForce(cmd, &in.Force, "replace a freeze that someone else has made"), &in.FreezeTarget))
}

// withTarget adds the flags that say how to read the name of a freeze.
func withTarget(cmd *cobra.Command, target *ops.FreezeTarget) *cobra.Command {
	cmd.Flags().BoolVar(&target.Pattern, "pattern", false, "take the name as a glob, with * and ?")
	scope(cmd, "pattern")
	return withExact(cmd, &target.Exact)
}

func targetName(name string, pattern bool) string {
	if pattern {
		return "pattern " + name
	}
	return name
}

func thawSentence(r ops.Thawed) prose {
	switch name, patterns := targetName(r.Lock, r.Pattern), strings.Join(r.FrozenBy, ", "); {
	case r.Thawed && patterns != "":
		return sentence("%s has lost its own freeze, but stays frozen by the pattern %s", name, patterns)
	case patterns != "":
		return sentence("%s has no freeze of its own, and stays frozen by the pattern %s; nothing changed", name, patterns)
	case r.Thawed:
		return sentence("%s thawed", name)
	default:
		return sentence("%s is not frozen; nothing changed", name)
	}
}

func (a *app) thawCommand() *cobra.Command {
	var in ops.Thaw
	return withTarget(&cobra.Command{
		Use:   "thaw (OWNER/NAME | OWNER/GLOB --pattern)",
		Short: "End a freeze",
		Long: `End a freeze. For a lock that is not frozen this changes nothing, and succeeds.

The freeze of a pattern ends only with --pattern and the very same glob. Until then
the locks that it matches stay frozen. Its end leaves their own freezes in place.`,
		Example: `  varroactl locks thaw platform/deploy-prod
  varroactl locks thaw 'platform/deploy-*' --pattern`,
		Args: arguments("OWNER/NAME"),
		RunE: a.connected(func(ctx context.Context, o ops.Direct, args []string) error {
			in.Lock = args[0]
			r, err := o.Thaw(ctx, in)
			return a.report(r, err, thawSentence(r))
		}),
	}, &in.FreezeTarget)
}

func (a *app) dropCommand() *cobra.Command {
	var in ops.Drop
	var pool string
	cmd := &cobra.Command{
		Use:   "drop (OWNER/NAME | --pool OWNER/NAME) --run ID",
		Short: "Take a run out of the queue of a lock or a pool",
		Long: "Take a run's waits out of a lock's queue. They fail with LOCK_LOST. A hold is never\n" +
			"dropped. The audit log keeps who did it and why.",
		Example: `  varroactl locks drop platform/deploy-prod --run build-7 --reason "superseded by build-8"
  varroactl locks drop --pool platform/staging --run build-7`,
		Args: arguments("[OWNER/NAME]"),
		RunE: a.connected(func(ctx context.Context, o ops.Direct, args []string) error {
			name, err := nameOrPool(args, pool, "OWNER/NAME")
			if err != nil {
				return err
			}
			in.Lock, in.Pool = name, pool != ""
			r, err := o.DropWaiter(ctx, in)
			return a.report(r, err, sentence("%s of run %s dropped from %s", count(r.Dropped, "wait"), r.Run, r.Lock))
		}),
	}
	cmd.Flags().StringVar(&in.Run, "run", "", "the `id` of the run that waits")
	cmd.Flags().StringVar(&in.Reason, "reason", "", "`text` for the audit log")
	cmd.Flags().StringVar(&in.HolderTenant, "holder-tenant", "", holderTenantUsage)
	cmd.Flags().StringVar(&pool, "pool", "", "the `pool` that the run waits for, as OWNER/NAME")
	require(cmd, "run")
	refuseEmpty(cmd, "holder-tenant", "pool")
	return scopeAll(withExact(cmd, &in.Exact))
}

// deadline is a flag that takes a time, or a duration from now.
type deadline struct{ at *time.Time }

func (d *deadline) Type() string { return "time" }

func (d *deadline) String() string { return timeCell(d.at) }

// Set takes no time without a zone: a runner's is seldom that of the person who wrote the script.
func (d *deadline) Set(text string) error {
	var span duration
	if span.Set(text) == nil && span.value > 0 {
		d.at = new(time.Now().Add(span.value).UTC().Truncate(time.Microsecond))
		return nil
	}
	layouts := []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04Z07:00"}
	for _, layout := range layouts {
		if at, err := time.Parse(layout, text); err == nil && !at.IsZero() {
			d.at = new(at.UTC())
			return nil
		}
	}
	return errors.New("use a duration above 0, such as 90m or 48h, or a time with its zone, " +
		"such as 2030-01-31T18:00:00Z or 2030-01-31T18:00+01:00")
}
