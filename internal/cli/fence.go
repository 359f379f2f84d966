package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/fence"
	"github.com/varroa-fleet/recorder/internal/cli/supervise"
)

type fenceFlags struct {
	supervisionFlags
	token   number
	lock    string
	timeout duration

	locks []string // those that the token is known to be of
}

func (a *app) fenceCommand() *cobra.Command {
	var flags fenceFlags
	cmd := &cobra.Command{
		Use:   "fence FILE [--token N] -- COMMAND [ARG...]",
		Short: "Run a command unless a higher token has been here",
		Long: `Guard a resource on this machine, with no recorder. FILE keeps the highest token. A
lower one is refused, an equal one runs at once, and a higher one waits until the
commands of lower ones have ended.

Inside "locks run" it also refuses a shared or counted hold, and the token of another
lock than the one that FILE was used with before. Give each member of a pool a FILE of
its own.

The exit status is the command's, or:
  123    the token is lower than one that FILE has seen
  124    the wait ran out
  125    FILE is damaged, cannot be used, or belongs to another lock
  126    the command cannot be run
  127    the command was not found
  128+n  signal n ended the command or the wait`,
		Example:           `  varroactl fence /var/lib/deploy.fence --token "$token" -- ./install.sh`,
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, argv, err := splitAtCommand(cmd, args, "FILE", false)
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("token") {
				if flags.token, err = a.inheritedToken(flags.lock); err != nil {
					return err
				}
			}
			if flags.token == 0 || file[0] == "" {
				return usagef("give a FILE that is not empty, and a token above 0")
			}
			if flags.locks, err = a.fencedLocks(uint64(flags.token), flags.lock); err != nil {
				return err
			}
			return withStatus(statusNoLock, a.runFenced(cmd.Context(), file[0], argv, &flags))
		},
	}
	cmd.Flags().Var(&flags.token, "token", "the fencing token (default: "+tokenVariable+")")
	cmd.Flags().StringVar(&flags.lock, "lock", "", "take the token of this enclosing `lock`, as OWNER/NAME or NAME")
	cmd.Flags().Var(&flags.timeout, "timeout", "how long to wait for lower tokens; 0 tries once (default: no end)")
	flags.addTo(cmd)
	return scopeAll(cmd)
}

// inheritedToken returns the token of the enclosing hold. Inside several it does not guess: the
// token of another lock would let a stale holder in, and keep the rightful one out.
func (a *app) inheritedToken(lock string) (token number, err error) {
	holds, err := a.enclosingHolds()
	if err != nil {
		return 0, err
	}
	holds = holdsNamed(holds, lock)
	switch {
	case slices.ContainsFunc(holds, func(h client.Hold) bool { return h.Token != holds[0].Token }):
		return 0, usagef("this runs inside several holds; say which the file guards with --lock OWNER/NAME, or give --token")
	case lock != "" && len(holds) == 0:
		return 0, usagef("--lock %q is not among the holds in %s", lock, holdsVariable)
	case lock != "":
		return number(holds[0].Token), nil
	}
	text := strings.TrimSpace(a.getenv(tokenVariable))
	if text == "" {
		return 0, usagef("--token is missing; give it, or run inside \"locks run\", which sets %s", tokenVariable)
	}
	if err := token.Set(text); err != nil {
		return 0, usagef("%s is %q: %w", tokenVariable, text, err)
	}
	return token, nil
}

// holdsNamed keeps the holds that --lock means, which are all if it is empty.
func holdsNamed(holds []client.Hold, lock string) []client.Hold {
	return slices.DeleteFunc(slices.Clone(holds), func(h client.Hold) bool {
		names := []string{h.Name, fullName(h.Owner, h.Name)}
		return lock != "" && !slices.Contains(names, lock) && !slices.Contains(names, strings.TrimSpace(lock))
	})
}

// fencedLocks returns the enclosing locks that a token is of, and refuses a hold that has other holders beside it.
func (a *app) fencedLocks(token uint64, lock string) ([]string, error) {
	holds, traits, _ := parseHolds(a.getenv(holdsVariable)) // --token works without them
	if mode := traits[token].Mode; mode != "" {
		return nil, usagef("token %d is of a %s hold of %s, and a fence needs an exclusive one: each holder has a token "+
			"of its own, so the newest would shut out the others", token, mode, strings.Join(locksOfToken(holds, token), ", "))
	}
	return locksOfToken(holdsNamed(holds, lock), token), nil
}

func (a *app) runFenced(ctx context.Context, file string, argv []string, flags *fenceFlags) error {
	command, err := flags.command(argv)
	if err != nil {
		return err
	}
	ctx, signals := supervise.Catch(ctx, a.notes.add)
	defer signals.Stop()
	pass, err := a.enterFence(ctx, file, flags)
	if _, stale := errors.AsType[*fence.StaleError](err); stale {
		return withStatus(statusStale, err)
	}
	if errors.Is(err, errFenceTimeout) {
		return withStatus(statusTimedOut, err)
	}
	if err != nil {
		return err
	}
	// The guard and the command inherit the pass. The guard's copy covers a command that closes its
	// files, as ssh and sudo do, and the command's covers the death of both other processes.
	if _, err := unix.FcntlInt(pass.File().Fd(), unix.F_SETFD, 0); err != nil {
		return errors.Join(err, pass.Close())
	}
	command.Env, command.Margin = os.Environ(), time.Minute
	status, err := supervise.Run(supervise.Endless(), command, signals)
	if !errors.Is(err, supervise.ErrSurvivors) {
		// Merely exiting would leave the pass to any daemon that the command has started.
		if failed := pass.Close(); failed != nil {
			a.notes.addf("warning: what the command left running may keep higher tokens waiting: %v", failed)
		}
	}
	return commandOutcome(status, err)
}

var errFenceTimeout = errors.New("the wait ran out")

// enterFence tries once before it waits, so as to tell the user of the wait.
func (a *app) enterFence(ctx context.Context, file string, flags *fenceFlags) (*fence.Pass, error) {
	once, cancel := context.WithTimeoutCause(ctx, 0, errFenceTimeout)
	defer cancel()
	pass, err := fence.Enter(once, file, uint64(flags.token), fence.ForLock(flags.locks...))
	if !errors.Is(err, errFenceTimeout) || flags.timeout.given && flags.timeout.value == 0 {
		return pass, err
	}
	a.notes.add("waiting: " + strings.TrimSuffix(err.Error(), ": "+errFenceTimeout.Error()))
	if flags.timeout.given {
		ctx, cancel = context.WithTimeoutCause(ctx, flags.timeout.value, errFenceTimeout)
		defer cancel()
	}
	return fence.Enter(ctx, file, uint64(flags.token), fence.ForLock(flags.locks...))
}
