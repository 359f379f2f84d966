package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/supervise"
	"github.com/varroa-fleet/recorder/internal/ops"
)

func (a *app) acquireCommand() *cobra.Command {
	var flags acquireFlags
	cmd := &cobra.Command{
		Use:   "acquire ([OWNER/]NAME[,...] | --pool NAME) (--run ID | --key K)",
		Short: "Take a lock and exit, leaving it held",
		Long: `Take a lock, print its token and exit. Nothing renews the hold: use "locks renew"
within each lease, and "locks release" at the end. Where the work is one command,
"locks run" does all of that, and stops the work if the lock is lost.

Inside "locks run" the run is inherited. A lock that is held further out is
re-entered, and releasing it changes nothing.

With --pool it takes any free member of a pool, or --quantity of them at once, and
prints which. Renew and release them by the name of one, or by that of the pool.

With --key, a repeat of the command gets the same hold, or the same place in the
queue, and "locks renew" and "locks release" take the key in place of the token.
A key serves once. Callers that must exclude each other need different keys.
The run then defaults to the key, and is not inherited.`,
		Example: `  token=$(varroactl --tenant payments locks acquire db --run build-7 --ttl 10m -o json | jq .token)
  varroactl --tenant payments locks acquire platform/deploy-prod --key "$BUILD_TAG" --ttl 10m
  varroactl --tenant payments locks acquire --pool platform/staging --quantity 2 --run build-7 -o json | jq .locks`,
		Args: arguments("[NAME]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			flags.run = cmp.Or(flags.run, flags.key) // as for a renew or a release, wherever those run
			wanted, err := a.newClaim(args, &flags)
			if err != nil {
				return err
			}
			if wanted.run == "" {
				return usagef("--run is missing; give it or --key, or set %s", variable(cmd, cmd.Flag("run")))
			}
			wanted.detached = true
			return a.untilGranted(cmd, wanted, func(ctx context.Context, o ops.Direct) error {
				lock, err := a.acquire(ctx, o, wanted)
				if err != nil {
					return err
				}
				return a.handOver(ctx, lock, wanted.key != "")
			})
		},
	}
	flags.register(cmd,
		"the `id` of the unit of work that will hold the lock (default: the key, or the run of the enclosing hold)")
	cmd.Flags().StringVar(&flags.key, "key", "", "`text` that names this acquire, so that it can be repeated")
	scope(cmd, "key")
	refuseEmpty(cmd, "key")
	return asHolder(cmd)
}

// untilGranted runs a command that waits for a claim, and exits while that lasts. A signal ends the context of take.
func (a *app) untilGranted(cmd *cobra.Command, wanted *claim, take func(context.Context, ops.Direct) error) error {
	ctx, signals := supervise.Catch(cmd.Context(), a.notes.add)
	err := a.connected(func(_ context.Context, o ops.Direct, _ []string) error {
		defer a.remarkOnSlips(ctx, o, wanted)()
		return take(ctx, o)
	})(cmd, nil)
	// After a success they stay caught: dying of one now would report a failure, and keep the lock.
	if err != nil {
		signals.Stop()
	}
	return err
}

// grantView is what "locks acquire" prints.
type grantView struct {
	ops.Hold
	// Reentered says that nothing new was taken, so that the token is an enclosing hold's.
	Reentered bool          `json:"reentered"`
	Locks     []grantedLock `json:"locks"`
	// Until is the limit of the hold, if it has one.
	Until *time.Time `json:"until,omitempty"`
}

type grantedLock struct {
	Lock      string `json:"lock"`
	Token     uint64 `json:"token"`
	Reentered bool   `json:"reentered"`
	ops.TakenMember
}

// ownHold returns the first lock that goes with the acquire's token. One that was re-entered does
// not, if others were taken anew.
func ownHold(lock *client.Lock) client.Hold {
	holds := lock.Holds()
	return holds[max(0, slices.IndexFunc(holds, func(h client.Hold) bool { return h.Token == lock.Token() }))]
}

func newGrantView(lock *client.Lock) grantView {
	own := ownHold(lock)
	grant := grantView{Hold: ops.NewHold(own), Reentered: lock.Reentered()}
	if !lock.Limit().IsZero() {
		grant.Until = new(lock.Limit())
	}
	members := describeLocks(lock.Holds(), lock.Members())
	for i, h := range lock.Holds() {
		reentered := lock.Reentered() || h.Token != own.Token
		grant.Locks = append(grant.Locks, grantedLock{holdName(h), h.Token, reentered, members[i]})
	}
	return grant
}

// handOver prints the hold. If that fails, nobody knows the token, so it releases the lock. A hold with a key
// stays, since an earlier acquire with that key may be at work under it.
func (a *app) handOver(ctx context.Context, lock *client.Lock, keyed bool) error {
	grant, rows := newGrantView(lock), [][]string{{"LOCK", "RUN", "TOKEN"}}
	withProperties := slices.ContainsFunc(grant.Locks, func(l grantedLock) bool { return len(l.Properties) > 0 })
	if withProperties {
		rows[0] = append(rows[0], "PROPERTIES")
	}
	if grant.Until != nil {
		a.notes.addf("the lease of %s has %s left%s",
			grant.Lock, time.Until(lock.ValidUntil()).Truncate(100*time.Millisecond), limitOf(lock))
	}
	for _, l := range grant.Locks {
		row := []string{l.Lock, grant.Run, figure(l.Token)}
		if withProperties {
			row = append(row, pairsCell(l.Properties))
		}
		if rows = append(rows, row); l.Reentered {
			a.notes.addf("re-entered %s, which stays held until the enclosing \"locks run\" ends", l.Lock)
		}
	}
	err := context.Cause(ctx)
	if err == nil {
		printed := make(chan error, 1)
		go func() {
			printed <- a.print(grant, table(rows...))
		}()
		select {
		case err = <-printed:
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-lock.Context().Done():
			err = context.Cause(lock.Context())
		}
	}
	switch {
	case err == nil:
	case keyed:
		a.notes.addf("%s was granted; repeat this command to get its token, or use: %s",
			grant.Lock, a.releaseLine(ownHold(lock)))
	default:
		if failed := lock.Release(context.WithoutCancel(ctx)); failed != nil && !errors.Is(failed, client.ErrLockLost) {
			a.noteUnreleased(ownHold(lock), failed)
		}
	}
	return err
}

// noteUnreleased tells the user how to finish a release that the recorder did not confirm.
func (a *app) noteUnreleased(hold client.Hold, why error) {
	a.notes.addf("warning: the release of %s was not confirmed: %v\nIf \"varroactl locks list\" still shows it, use: %s",
		fullName(hold.Owner, hold.Name), why, a.releaseLine(hold))
}

// callerFlags returns the flags that say who is calling, each after a space.
func (a *app) callerFlags() (flags string) {
	for _, flag := range [][2]string{{"tenant", a.tenant}, {"cell", a.cell}, {"instance", a.instance}} {
		if flag[1] != "" {
			flags += " --" + flag[0] + "=" + shellWord(flag[1])
		}
	}
	return flags
}

// releaseLine returns the command that frees a hold, for the user to paste.
func (a *app) releaseLine(own client.Hold) string {
	which := fmt.Sprintf("--token=%d", own.Token)
	if own.Token == 0 {
		which = "--key=" + shellWord(own.Key)
	}
	name := "-- " + shellWord(own.Name)
	if own.Pool {
		name = "--pool=" + shellWord(own.Name)
	}
	return fmt.Sprintf("varroactl locks release%s --owner=%s --run=%s %s %s",
		a.callerFlags(), shellWord(own.Owner), shellWord(own.Run), which, name)
}

// shellWord quotes text for a command line that the user may paste.
func shellWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:,"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
