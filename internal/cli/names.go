package cli

import (
	"cmp"
	"slices"
	"strings"
)

// lockName is a lock. Its owner is empty where the user gave none.
type lockName struct{ owner, name string }

func (l lockName) String() string { return fullName(l.owner, l.name) }

func fullName(owner, name string) string { return owner + "/" + name }

// parseLock reads OWNER/NAME or NAME. The owner may be namespace/controller, and a name has no slash.
func parseLock(text string) (lockName, error) {
	slash := strings.LastIndexByte(text, '/')
	lock := lockName{text[:max(slash, 0)], text[slash+1:]}
	if slash == 0 || lock.name == "" {
		return lock, usagef("%q lacks an owner or a name; give OWNER/NAME, as \"locks list\" shows it", text)
	}
	return lock, nil
}

// parseFullLock is for an operator's commands, which never guess the owner.
func parseFullLock(text string) (lockName, error) {
	lock, err := parseLock(text)
	if err == nil && lock.owner == "" {
		err = usagef("%q has no owner; give OWNER/NAME, as \"locks list\" shows it", text)
	}
	return lock, err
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

// splitNames reads a,b. Space around a comma is not part of a name: " b" would be another lock.
func splitNames(list string) []string {
	names := strings.Split(list, ",")
	if len(names) > 1 {
		for i, name := range names {
			names[i] = strings.TrimSpace(name)
		}
	}
	return names
}

// readings returns the locks that the NAME of a renew or a release may mean: one whose name has
// commas, or those of "locks acquire a,b". The token tells which.
func readings(name string) []string {
	if parts := splitNames(name); len(parts) > 1 && !slices.Contains(parts, "") {
		return append([]string{name}, parts...)
	}
	return []string{name}
}
