package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/supervise"
	"github.com/varroa-fleet/recorder/internal/ops"
)

const defaultKillAfter = 5 * time.Second

// lostReleaseTimeout bounds the release of a lost lock. The cluster is probably out of reach.
const lostReleaseTimeout = 2 * time.Second

type runFlags struct {
	acquireFlags
	supervisionFlags
}

// supervisionFlags are the flags of each command that runs another under a guard.
type supervisionFlags struct {
	killAfter      duration
	keepBackground bool
}

func (f *supervisionFlags) addTo(cmd *cobra.Command) {
	f.killAfter.value = defaultKillAfter
	cmd.Flags().Var(&f.killAfter, "kill-after",
		"the longest time from a signal to KILL when the command, or what it leaves behind, is stopped")
	cmd.Flags().BoolVar(&f.keepBackground, "keep-background", false,
		"let what the command leaves running in the background outlive the lock")
}

// command finds the program to run.
func (f *supervisionFlags) command(argv []string) (supervise.Command, error) {
	path, err := supervise.Find(argv[0])
	return supervise.Command{Path: path, Args: argv, Grace: f.killAfter.value, KeepBackground: f.keepBackground}, err
}

func (a *app) runCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run ([OWNER/]NAME[,...] | --pool NAME) [flags] -- COMMAND [ARG...]",
		Short: "Run a command under a lock",
		Long: `Wait for a lock, run a command while renewing it, and release it afterwards.

The command gets VARROA_LOCK_TOKEN (the fencing token), VARROA_LOCK_NAME,
VARROA_LOCK_TENANT (the lock's owner) and VARROA_LOCK_RUN. Signals are passed on to
it. If the lock is lost, the command and its descendants get TERM and then KILL,
so that they are dead before the lease can lapse. What the command leaves running
in the background is stopped before the release, but for a daemon in a session of its own.
If varroactl is killed, its guard process stops the command, and then releases the lock.

With --pool it takes any free member of a pool, or --quantity of them at once. The
command finds them in VARROA_LOCK_NAMES, and their properties in VARROA_LOCK_MEMBERS.
A hold that reaches --max-hold, or its owner's maxHold, counts as lost.

Several locks are granted together or not at all. A "locks run" inside the command
nests: it inherits the run, the tenant and the endpoints, re-enters a lock that is
held further out, and is refused with DEADLOCK if its wait could never end.

The exit status is the command's, or:
  124    the wait ran out
  125    the lock was refused or lost
  126    the command cannot be run
  127    the command was not found
  128+n  signal n ended the command or the wait`,
		Example: `  varroactl --tenant payments locks run deploy-prod --owner platform -- ./deploy.sh

  # Skip this turn if the last one is still running.
  varroactl --tenant payments locks run nightly --timeout 0 -- ./report.sh

  # Take three locks of two owners, beside other shared holders.
  varroactl --tenant payments locks run db,cache --lock platform/staging --shared -- ./test.sh

  # Take any one of platform's staging environments that has no GPU.
  varroactl --tenant payments locks run --pool platform/staging --selector '!gpu' -- ./test.sh

  # Give the token to a resource that refuses late writers.
  varroactl --tenant payments locks run db -- sh -c './migrate --fence "$VARROA_LOCK_TOKEN"'`,
		Args:              cobra.ArbitraryArgs, // what they must be depends on --lock and --pool, which a variable may set
		ValidArgsFunction: completeNameThenCommand,
		RunE: func(cmd *cobra.Command, args []string) error {
			names, argv, err := splitAtCommand(cmd, args, "NAME", len(flags.locks) > 0 || flags.pool != "")
			if err == nil {
				err = a.runLocked(cmd.Context(), names, argv, &flags)
			}
			if errors.Is(err, client.ErrTimeout) {
				return withStatus(statusTimedOut, err)
			}
			return withStatus(statusNoLock, err)
		},
	}
	flags.register(cmd,
		"the `id` of the unit of work that holds the lock (default: that of the enclosing hold, or a new one)")
	flags.addTo(cmd)
	return asHolder(cmd)
}

func completeNameThenCommand(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return nil, cobra.ShellCompDirectiveDefault
}

// splitAtCommand returns the one argument before "--", unless it is optional and absent, and the
// command after it.
func splitAtCommand(cmd *cobra.Command, args []string, what string, optional bool) (before, argv []string, err error) {
	switch dash := cmd.ArgsLenAtDash(); {
	case !optional && dash == 0 && len(args) > 2 && args[1] == "--": // for a name that starts with a dash
		return args[:1], args[2:], nil
	case !optional && (dash == 0 || len(args) == 0):
		return nil, nil, usagef("%s is missing", what)
	case dash > 1:
		return nil, nil, usagef("unexpected argument %q before --", args[1])
	case dash < 0 || dash == len(args):
		return nil, nil, usagef("give the command after --, as in: %s %s -- ./deploy.sh", cmd.CommandPath(), what)
	default:
		return args[:dash], args[dash:], nil
	}
}

func (a *app) runLocked(ctx context.Context, names, argv []string, flags *runFlags) error {
	wanted, err := a.newClaim(names, &flags.acquireFlags)
	if err != nil {
		return err
	}
	command, err := flags.command(argv)
	if err != nil {
		return err
	}
	waitCtx, signals := supervise.Catch(ctx, a.notes.add)
	defer signals.Stop()
	o, err := a.connect()
	if err != nil {
		return err
	}
	defer func() { _ = o.Close() }()
	defer a.remarkOnSlips(waitCtx, o, wanted)()
	lock, err := a.acquire(waitCtx, o, wanted)
	if err != nil {
		return err
	}
	status, releasedEarly, err := a.runHolding(ctx, lock, flags.ttl.value, wanted.traits(), command, signals)
	if releasedEarly {
		return commandOutcome(status, err)
	}
	return a.letGo(ctx, o, lock, status, err)
}

// runHolding runs the command for as long as the lock lasts, and returns what [supervise.Run] does. Releasing the lock
// is left to the caller, unless the command asks for that early or this process is killed.
func (a *app) runHolding(
	ctx context.Context, lock *client.Lock, lease time.Duration, asked holdTraits,
	command supervise.Command, signals *supervise.Signals,
) (status int, releasedEarly bool, err error) {
	if lock.Reentered() || !lock.Limit().IsZero() {
		lease = time.Until(lock.ValidUntil()) // the enclosing hold's, or one that a limit has cut, whatever --ttl says
	}
	leave, err := a.stayInside(lock)
	defer leave()
	if err != nil {
		return 0, false, err
	}
	h := newHolder(lock)
	self, stopListening, err := h.listen(ctx)
	if err != nil {
		a.notes.addf("warning: the command cannot use \"locks release --enclosing\": %v", err)
	}
	command.Env, command.Will = a.commandEnv(os.Environ(), lock, asked, self), a.will(lock)
	// The lock's context ends about twice this early, which leaves the first half for TERM.
	command.Margin = min(lease/10, 2*time.Second)
	status, err = supervise.Run(h, command, signals)
	stopListening()
	return status, h.releasedEarly(), err
}

// letGo releases the lock if that is safe, and decides how "locks run" ends.
func (a *app) letGo(ctx context.Context, o ops.Direct, lock *client.Lock, status int, ended error) error {
	name := fullName(lock.Owner(), lock.Name())
	if errors.Is(ended, supervise.ErrSurvivors) {
		if lock.Reentered() {
			return fmt.Errorf("%w: %w; stop them before the enclosing hold of %s ends", client.ErrLockLost, ended, name)
		}
		return fmt.Errorf("%w: %w, so %s was not released\nStop them, and then use: %s",
			client.ErrLockLost, ended, name, a.releaseLine(ownHold(lock)))
	}
	var lost error
	known := lock.Context().Err() != nil && !errors.Is(context.Cause(lock.Context()), client.ErrReleased)
	if known {
		lost = context.Cause(lock.Context())
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, lostReleaseTimeout)
		defer cancel()
	} else {
		lost = lostSinceRenew(ctx, o, lock)
	}
	released := lock.Release(ctx)
	if unconfirmed := unconfirmedRelease(released); unconfirmed != nil {
		a.noteUnreleased(ownHold(lock), unconfirmed)
	}
	if refused, ok := errors.AsType[*client.Error](released); ok && !known && refused.Code == client.ErrLockLost {
		lost = refused // it says how the hold ended
	}
	switch stopped := errors.Is(ended, supervise.ErrStopped); {
	case stopped && lost == nil:
		return fmt.Errorf("%w: the lease of %s came too close to its end%s\n%w", client.ErrLockLost, name, limitOf(lock), ended)
	case stopped:
		return fmt.Errorf("%w\n%w", lost, ended)
	case ended == nil && lost != nil:
		return fmt.Errorf("%w\nthe command exited with status %d, but may have run in part without the lock", lost, status)
	}
	return commandOutcome(status, ended)
}

// limitOf returns a clause that names the limit of a hold, or "" if it has none.
func limitOf(lock *client.Lock) string {
	if lock.Limit().IsZero() {
		return ""
	}
	return "; no renew extends the hold past " + timeCell(new(lock.Limit())) + " (maxHold)"
}

// lostSinceRenew asks whether a hold has lasted to the end of its command. The release cannot tell: one that someone
// else has made looks like a repeat of its own.
func lostSinceRenew(ctx context.Context, o ops.Direct, lock *client.Lock) error {
	ctx, cancel := context.WithTimeout(ctx, lostReleaseTimeout)
	defer cancel()
	if _, err := o.RenewHold(ctx, ownHold(lock)); errors.Is(err, client.ErrLockLost) {
		return err
	}
	return nil
}

// commandOutcome passes on what [supervise.Run] returned.
func commandOutcome(status int, err error) error {
	if err == nil && status != 0 {
		return &exitError{status: status}
	}
	return err
}

// unconfirmedRelease picks from the error of Release what is not the news of a loss.
func unconfirmedRelease(err error) error {
	parts := []error{err}
	if _, single := err.(*client.Error); !single { //nolint:errorlint // about this very layer
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			parts = joined.Unwrap()
		}
	}
	for _, part := range parts {
		if !errors.Is(part, client.ErrLockLost) {
			return part
		}
	}
	return nil
}
