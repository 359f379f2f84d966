package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

// releaseView is what "locks release" prints.
type releaseView struct {
	ops.HoldRelease
	// Reentered says that the hold is that of a "locks run" further out, and was left to it.
	Reentered bool `json:"reentered,omitempty"`
}

func (a *app) releaseCommand() *cobra.Command {
	var flags holdFlags
	var enclosing, outside bool
	cmd := &cobra.Command{
		Use:   "release ([OWNER/]NAME | --pool NAME) (--run ID --token N | --key K | --enclosing)",
		Short: "Release a hold",
		Long: `Release a hold, held or releasing. A repeated or late release changes nothing, and
succeeds. So does the release of a re-entry: the hold of an enclosing "locks run"
stays until its command ends. The locks of one acquire are released together.
With --key, an acquire that is still waiting leaves the queue.

With --enclosing, that "locks run" gives its lock up early. Its command runs on, and
keeps its exit status.`,
		Example: `  varroactl --tenant payments locks release db --run build-7 --token "$token"
  varroactl --tenant payments locks run db -- sh -c './migrate && varroactl locks release db --enclosing && ./report'`,
		Args: arguments("[NAME]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			within, err := a.enclosingHolds()
			if err != nil && !outside {
				return err
			}
			hold, err := flags.hold(a, args)
			if err != nil {
				return err
			}
			if enclosing {
				return a.releaseEnclosing(within, hold)
			}
			meant := func(h client.Hold) bool {
				return h.Token == hold.Token && h.Owner == hold.Owner && a.means(hold.Name, h)
			}
			if i := slices.IndexFunc(within, meant); i >= 0 {
				if !outside {
					return a.reportReentry(within[i], `to give it up early, use "locks release --enclosing"`)
				}
				// Behind its back, "locks run" would take this for a loss.
				if a.askHolders(question{Token: hold.Token, Release: true}, 2*a.requestTimeout.value).Changed {
					r := enclosingRelease(within, within[i], true)
					return a.print(r, releaseSentence(r, hold))
				}
			}
			return a.asTenant(func(ctx context.Context, o ops.Direct, _ []string) error {
				r, err := o.ReleaseHold(ctx, hold)
				return a.report(r, err, releaseSentence(r, hold))
			})(cmd, args)
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&enclosing, "enclosing", false, `make the enclosing "locks run" give the lock up now`)
	cmd.Flags().BoolVar(&outside, "outside", false, `release the hold even if its token is an enclosing "locks run"'s`)
	cmd.MarkFlagsMutuallyExclusive("enclosing", "outside")
	cmd.MarkFlagsMutuallyExclusive("enclosing", "key")
	requireUnless(cmd, []string{"enclosing", "key"}, "run", "token")
	noVariable(cmd, "enclosing", "outside")
	return cmd
}

func releaseSentence(r ops.HoldRelease, asked client.Hold) prose {
	switch locks := strings.Join(r.Locks, ", "); {
	case r.Released && r.Token == 0:
		return sentence("run %s no longer waits for %s", r.Run, locks)
	case r.Released:
		return sentence("%s released", locks)
	case asked.Key != "":
		return sentence("run %s has no hold or wait with key %s; nothing changed", r.Run, asked.Key)
	}
	return sentence("%s has no hold of run %s with token %d; nothing changed", r.Lock, r.Run, r.Token)
}

// enclosingRelease describes the release of one of the enclosing holds.
func enclosingRelease(within []client.Hold, hold client.Hold, released bool) ops.HoldRelease {
	r := ops.HoldRelease{Hold: ops.NewHold(hold), Released: released, Locks: []string{}}
	if released {
		r.Locks = locksOfToken(within, hold.Token)
	}
	return r
}

func (a *app) reportReentry(hold client.Hold, otherwise string) error {
	r := releaseView{enclosingRelease(nil, hold, false), true}
	a.notes.addf(`%s stays held for the "locks run" that took it; %s`, r.Lock, otherwise)
	return a.print(r, sentence("%s was re-entered; nothing changed", r.Lock))
}

func (a *app) releaseEnclosing(within []client.Hold, asked client.Hold) error {
	hold, err := a.findEnclosing(within, asked)
	if err != nil {
		return err
	}
	switch answer := a.askHolders(question{Token: hold.Token, Release: true}, 2*a.requestTimeout.value); {
	case answer.Problem != "":
		return fmt.Errorf("the release of %s failed: %s", fullName(hold.Owner, hold.Name), answer.Problem)
	case answer.State == holdReentered:
		return a.reportReentry(hold, "only its own command can give it up early")
	case answer.State == holdGivenUp:
		r := enclosingRelease(within, hold, answer.Changed)
		return a.print(r, either(r.Released, sentence("%s released; the command runs on", strings.Join(r.Locks, ", ")),
			sentence("%s was released before; nothing changed", r.Lock)))
	default:
		return fmt.Errorf(`the "locks run" that took %s does not answer, so the release is not confirmed; `+
			"it has ended, is of an older version, or runs in another container", fullName(hold.Owner, hold.Name))
	}
}

// findEnclosing returns the hold that a name means. A hold is released whole, so the name has to list all its locks,
// or be that of their pool.
func (a *app) findEnclosing(within []client.Hold, asked client.Hold) (client.Hold, error) {
	if len(within) == 0 {
		return client.Hold{}, usagef(`--enclosing works only inside "locks run"; elsewhere, give --run and --token`)
	}
	name, typed := asked.Name, ops.PossibleNames(asked.Name)
	var found []client.Hold
	for _, hold := range within {
		other := asked.Owner != "" && asked.Owner != hold.Owner || asked.Token != 0 && asked.Token != hold.Token
		named := a.means(name, hold) || name == strings.Join(namesOfToken(within, hold.Token), ",")
		if named && !other {
			found = append(found, hold)
		}
	}
	if len(found) == 0 {
		held := view.Each(within, holdName)
		return client.Hold{}, usagef("%q is not among the enclosing holds, which are %s", name, strings.Join(held, ", "))
	}
	hold := found[0]
	if slices.ContainsFunc(found, func(h client.Hold) bool { return h.Token != hold.Token }) {
		return hold, usagef("%q names several enclosing holds; release one at a time, with --owner if need be", name)
	}
	names := namesOfToken(within, hold.Token)
	all := strings.Join(names, ",")
	whole := name == all || strings.TrimSpace(name) == a.enclosingPool(hold.Token)
	if !whole && slices.ContainsFunc(names, func(n string) bool { return !slices.Contains(typed, n) }) {
		return hold, usagef("%s were taken together, and can only be released together\n"+
			"To give them all up, run: varroactl locks release --enclosing -- %s", strings.Join(names, ", "), shellWord(all))
	}
	return hold, nil
}

func namesOfToken(holds []client.Hold, token uint64) (names []string) {
	for _, hold := range holds {
		if hold.Token == token {
			names = append(names, hold.Name)
		}
	}
	return names
}
