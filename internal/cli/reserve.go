package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

func (a *app) reserveCommand() *cobra.Command {
	flags := acquireFlags{outside: true} // a reservation is a person's, and outlasts any enclosing hold
	var length duration
	cmd := &cobra.Command{
		Use:   "reserve ([OWNER/]NAME[,...] | --pool NAME) --for DURATION",
		Short: "Keep a lock for yourself, for up to 30 days",
		Long: `Wait for a lock as any acquire does, and then keep it for yourself. A reservation needs
no renewal and no token, and ends by itself or with "locks unreserve". Meanwhile your
own acquires of the lock are granted, one at a time, and everyone else's wait.

To extend it, reserve the lock again: --for then counts from now. With --pool you get
a further member each time, so extend by the member's name.`,
		Example: `  varroactl --tenant payments locks reserve platform/staging-1 --for 2d --note "chasing a leak"
  varroactl --tenant payments locks reserve --pool platform/staging --selector gpu --for 4h`,
		Args: arguments("[NAME]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			wanted, err := a.newClaim(args, &flags)
			if err != nil {
				return err
			}
			return a.untilGranted(cmd, wanted, func(ctx context.Context, o ops.Direct) error {
				var reserved client.Reservation
				if _, err := a.await(wanted, func(name string, options []client.Option) (err error) {
					reserved, err = o.Reserve(ctx, name, length.value, options...)
					return err
				}); err != nil {
					return err
				}
				return a.print(newReservationView(reserved), reservationSentence(reserved))
			})
		},
	}
	flags.registerWait(cmd)
	cmd.Flags().Var(&length, "for", "how long to keep it once it is granted, from 1s to 30d")
	require(cmd, "for")
	scope(cmd, "for")
	return asHolder(cmd)
}

// reservationView is what "locks reserve" prints.
type reservationView struct {
	ops.LockRef
	Until time.Time `json:"until"`
	// Extended says that the caller had the reservation already, and has set its end anew.
	Extended bool           `json:"extended"`
	Locks    []reservedLock `json:"locks"`
}

type reservedLock struct {
	ops.LockRef
	memberView
}

func newReservationView(r client.Reservation) reservationView {
	v := reservationView{LockRef: refOf(r.Locks[0]), Until: r.Until, Extended: r.Extended}
	for i, member := range describeLocks(r.Locks, r.Members) {
		v.Locks = append(v.Locks, reservedLock{refOf(r.Locks[i]), member})
	}
	return v
}

func reservationSentence(r client.Reservation) prose {
	locks := view.Each(newReservationView(r).Locks, func(l reservedLock) string {
		if len(l.Properties) == 0 {
			return l.Lock
		}
		return withAside(l.Lock, "%s", pairsCell(l.Properties))
	})
	names, until := strings.Join(locks, ", "), timeCell(&r.Until)
	return either(r.Extended,
		sentence("%s reserved until %s: extended from now, in place of the earlier end", names, until),
		sentence("%s reserved until %s", names, until))
}

func (a *app) unreserveCommand() *cobra.Command {
	var in ops.Unreserve
	var owner string
	cmd := &cobra.Command{
		Use:   "unreserve [OWNER/]NAME",
		Short: "End a reservation",
		Long: `End a reservation before its time, with all the locks that were reserved together. A hold
that was granted under it goes on. For a lock that is not reserved this changes nothing,
and succeeds. Someone else's reservation takes --force, and the permission to force a release.`,
		Example: `  varroactl --tenant payments locks unreserve platform/staging-1
  varroactl locks unreserve platform/staging-1 --force --reason "needed for the release"`,
		Args: arguments("NAME"),
		RunE: a.connected(func(ctx context.Context, o ops.Direct, args []string) error {
			lock, err := a.parseOwnedLock(args[0], owner)
			if err != nil {
				return err
			}
			if lock.owner == "" {
				return errNoOwner(args[0])
			}
			in.Lock = lock.String()
			r, err := o.Unreserve(ctx, in)
			return a.report(r, err, either(r.Unreserved,
				sentence("%s unreserved", strings.Join(r.Locks, ", ")), sentence("%s is not reserved; nothing changed", r.Lock)))
		}),
	}
	cmd.Flags().StringVar(&owner, "owner", "", ownerUsage)
	cmd.Flags().StringVar(&in.Reason, "reason", "", "`text` for the history and the audit log")
	refuseEmpty(cmd, "owner")
	scope(cmd, "reason")
	return asHolder(withExact(withForce(cmd, &in.Force, "end someone else's reservation"), &in.Exact))
}
