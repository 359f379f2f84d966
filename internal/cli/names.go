package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops"
)

// lockName is a lock. Its owner is empty where the user gave none.
type lockName struct{ owner, name string }

func (l lockName) String() string { return fullName(l.owner, l.name) }

func fullName(owner, name string) string { return owner + "/" + name }

func holdName(hold client.Hold) string { return fullName(hold.Owner, hold.Name) }

// nameOrPool returns the one name that a command has been given, as its argument or with --pool.
func nameOrPool(args []string, pool, what string) (string, error) {
	switch {
	case len(args) > 0 && pool != "":
		return "", usagef("give %s or --pool, not both", what)
	case len(args) > 0:
		return args[0], nil
	case pool == "":
		return "", usagef("%s is missing", what)
	}
	return pool, nil
}

// withExact gives a command --exact, for a lock's name that looks like a slip.
func withExact(cmd *cobra.Command, exact *bool) *cobra.Command {
	cmd.Flags().BoolVar(exact, "exact", false, "take the lock's name as it is, even if it looks like a pattern or has space around it")
	scope(cmd, "exact")
	return cmd
}

// typed returns the lock that someone means by a name.
func (l lockName) typed(exact bool) (lockName, error) {
	name, err := ops.TypedName(l.name, exact)
	if err == nil && name == "" && l.name != "" {
		err = usagef("the lock's name is blank")
	}
	return lockName{l.owner, name}, err
}

// parseLock reads OWNER/NAME, or NAME with the owner from --owner, which may be empty. The two must not clash, though
// the name wins over the flag's variable.
func (a *app) parseLock(text, owner string) (lockName, error) {
	owner = strings.TrimSpace(owner)
	if !strings.Contains(text, "/") {
		return lockName{owner, text}, nil
	}
	split, err := ops.SplitLock(text)
	lock := lockName{strings.TrimSpace(split.GetOwner()), split.GetName()}
	switch {
	case err != nil:
	case lock.owner == "":
		err = usagef("the owner in %q is blank", text)
	case owner != "" && owner != lock.owner && !slices.Contains(a.fromEnv, "owner"):
		err = usagef("%q and --owner %q name different owners; drop one", text, owner)
	}
	return lock, withStatus(statusUsage, err)
}

// parseTypedLock is parseLock, and then [lockName.typed].
func (a *app) parseTypedLock(text, owner string, exact bool) (lockName, error) {
	lock, err := a.parseLock(text, owner)
	if err != nil {
		return lock, err
	}
	return lock.typed(exact)
}

// parseOwnedLock is parseLock with the tenant, if there is one, as the last default.
func (a *app) parseOwnedLock(text, owner string) (lockName, error) {
	if text == "" {
		return lockName{}, usagef("NAME is empty")
	}
	lock, err := a.parseLock(text, owner)
	lock.owner = cmp.Or(lock.owner, a.tenant)
	return lock, err
}

// parseLocks is parseLock for each part of a list with commas.
func (a *app) parseLocks(list, owner string) (locks []lockName, err error) {
	for _, text := range ops.SplitNames(list) {
		lock, err := a.parseLock(text, owner)
		if err != nil {
			return nil, err
		}
		locks = append(locks, lock)
	}
	return locks, nil
}

// parseHeld reads the name of a hold: one of its locks, or the list that took them. A list comes back with bare names,
// for [ops.PossibleNames], and with an owner only if all have the same.
func (a *app) parseHeld(text, owner string) (lockName, error) {
	if owners := text[:strings.LastIndexByte(text, '/')+1]; !strings.Contains(owners, ",") {
		return a.parseLock(text, owner)
	}
	locks, err := a.parseLocks(text, owner)
	if err != nil {
		return lockName{}, err
	}
	held := locks[0]
	for _, lock := range locks[1:] {
		if held.name += "," + lock.name; lock.owner != held.owner {
			held.owner = ""
		}
	}
	return held, nil
}

func errNoOwner(name string) error {
	return usagef("%q has no owner; give OWNER/NAME, --owner or --tenant", name)
}
