package objects

import (
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/object/glob"
)

// maxIndexedGlobs bounds the globs that are kept indexed. Past it, indexing starts afresh.
const maxIndexedGlobs = 1 << 19

// exportIndexes is a cache, so that a check need not match every glob of the owner. An owner's entry
// is built from its Team on first use, and never changes an answer.
type exportIndexes struct {
	byOwner map[string]*teamExports
	globs   int
}

type teamExports struct{ locks, jobs globIndex }

// globIndex groups globs by the plain text that they begin with.
type globIndex struct {
	byPrefix map[string][]exportedGlob
	// lengths are those of the prefixes, each once.
	lengths []int
}

type exportedGlob struct {
	pattern string
	callers []string
}

func (g *globIndex) add(pattern string, callers []string) {
	prefix := pattern
	if wildcard := strings.IndexAny(pattern, "*?"); wildcard >= 0 {
		prefix = pattern[:wildcard]
	}
	if g.byPrefix == nil {
		g.byPrefix = map[string][]exportedGlob{}
	}
	g.byPrefix[prefix] = append(g.byPrefix[prefix], exportedGlob{pattern, callers})
	if !slices.Contains(g.lengths, len(prefix)) {
		g.lengths = append(g.lengths, len(prefix))
	}
}

func (g *globIndex) grants(tenant, name string) bool {
	for _, length := range g.lengths {
		if length > len(name) {
			continue
		}
		for _, e := range g.byPrefix[name[:length]] {
			if slices.Contains(e.callers, tenant) && glob.Match(e.pattern, name) {
				return true
			}
		}
	}
	return false
}

// exportsOf returns an owner's exports, which are none if it has no Team.
func (v *View) exportsOf(owner string) *teamExports {
	x := &v.exportIndexes
	if indexed := x.byOwner[owner]; indexed != nil {
		return indexed
	}
	if x.byOwner == nil || x.globs > maxIndexedGlobs {
		*x = exportIndexes{byOwner: map[string]*teamExports{}}
	}
	indexed := &teamExports{}
	for _, e := range v.table(stored.Kind_KIND_TEAM).Get(owner).GetTeam().GetExports() {
		if e.Job != "" {
			indexed.jobs.add(e.Job, e.Callers)
		}
		for _, pattern := range e.Locks {
			indexed.locks.add(pattern, e.Callers)
		}
		x.globs += len(e.Locks) + len(e.Callers)
	}
	// An owner with no exports counts too, since callers can name any.
	x.byOwner[owner], x.globs = indexed, x.globs+8
	return indexed
}

// ExportsLock reports whether a tenant may use a lock: its own, or one that the owner exports to it.
func (v *View) ExportsLock(lock *stored.LockName, tenant string) bool {
	return lock.Owner == tenant || v.exportsOf(lock.Owner).locks.grants(tenant, lock.Name)
}

// ExportsJob is ExportsLock for a job.
func (v *View) ExportsJob(owner, job, tenant string) bool {
	return owner == tenant || v.exportsOf(owner).jobs.grants(tenant, job)
}
