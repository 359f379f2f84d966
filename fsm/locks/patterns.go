package locks

import (
	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/object/glob"
)

// A freeze by pattern is the freeze of a row of its own, so it is listed, timed and thawed as any other.

// patternSet is the patterns that one owner has frozen. It is kept in memory only, and follows from the rows. A nil
// one has none.
type patternSet struct {
	set          glob.Set
	count, bytes int
}

// match returns a pattern that a lock's name matches or "", and its work in rows.
func (p *patternSet) match(text string) (pattern string, rows int) {
	if p == nil {
		return "", 0
	}
	name := glob.NewName(text)
	p.set.Find(name, func(found string) bool {
		pattern = found
		return true
	})
	return pattern, name.Steps / glob.StepsPerRow
}

// rowsPerName is the most that match takes.
func (p *patternSet) rowsPerName() int {
	if p == nil {
		return 0
	}
	return p.bytes / glob.StepsPerRow
}

// loadPatterns reads the patterns that an owner has frozen.
func (w *Writer) loadPatterns(owner string) {
	prefix := owner + sep + patternMark
	var patterns []string
	bytes := 0
	for key := range w.frozen.Keys(prefix, "") {
		patterns, bytes = append(patterns, key[len(prefix):len(key)-len(sep)]), bytes+len(key)-len(prefix)
	}
	if delete(w.patterns, owner); len(patterns) > 0 {
		w.patterns[owner] = &patternSet{glob.NewSet(patterns), len(patterns), bytes}
	}
}

func (w *Writer) loadAllPatterns() {
	w.patterns = map[string]*patternSet{}
	for owner := w.frozen.NextGroup("", "", 1); owner != ""; owner = w.frozen.NextGroup("", state.Past(owner), 1) {
		w.loadPatterns(owner)
	}
}

// patternFreeze returns a pattern whose freeze covers a lock, or no row.
func (v *View) patternFreeze(lock lockKey) lockEdit {
	if len(v.patterns) == 0 {
		return lockEdit{}
	}
	owner, name, _ := lock.parts()
	pattern, rows := v.patterns[owner].match(name)
	if v.tx.Spend(rows); pattern == "" {
		return lockEdit{}
	}
	return v.editLock(keyOfLock(&stored.LockName{Owner: owner, Name: pattern, Kind: kindPattern}))
}
