package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/internal/ops"
)

// lockName is a lock. Its owner is empty where the user gave none.
type lockName struct{ owner, name string }

func (l lockName) String() string { return fullName(l.owner, l.name) }

func fullName(owner, name string) string { return owner + "/" + name }

// parseLock reads OWNER/NAME or NAME.
func parseLock(text string) (lockName, error) {
	if text != "" && !strings.Contains(text, "/") {
		return lockName{name: text}, nil
	}
	lock, err := ops.SplitLock(text)
	return lockName{lock.GetOwner(), lock.GetName()}, withStatus(statusUsage, err)
}

// parseOwnedLock gives a bare name the owner from --owner, or else the tenant, if there is one.
func (a *app) parseOwnedLock(text, owner string) (lockName, error) {
	lock, err := parseLock(text)
	if err == nil && lock.owner != "" && owner != "" && owner != lock.owner && !slices.Contains(a.fromEnv, "owner") {
		err = usagef("%q and --owner %q name different owners; drop one", text, owner)
	}
	lock.owner = cmp.Or(lock.owner, owner, a.tenant)
	return lock, err
}
