package lockable

import (
	"cmp"
	"strconv"
	"strings"
	"unicode"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/object/selector"
)

// suffixBytes is the room that a changed name leaves for what makes it unique.
const suffixBytes = 16

// lockName returns the name, or the nearest one that a pool or a member can have and that a person can type.
func lockName(name string) string {
	return replace(name, func(c rune) bool { return strings.ContainsRune("/,*?", c) })
}

// labelKey returns the label, or the nearest one that a selector can name.
func labelKey(label string) string {
	return replace(label, func(c rune) bool { return !selector.Nameable(string(c)) })
}

// replace puts one hyphen in the place of each run of barred or invisible characters, and drops those at the ends.
func replace(name string, barred func(rune) bool) string {
	parts := strings.FieldsFunc(name, func(c rune) bool {
		return barred(c) || !unicode.IsPrint(c) || strings.ContainsRune("“”‘’„", c)
	})
	name = strings.TrimSpace(strings.Join(parts, "-"))
	if len(name) > limits.Name {
		name = clip(name, limits.Name-suffixBytes)
	}
	return cmp.Or(name, "unnamed")
}

func clip(text string, most int) string {
	return strings.TrimSpace(strings.ToValidUTF8(text[:min(len(text), most)], ""))
}

// nameSet gives out each name once. It counts the requests for each.
type nameSet map[string]int

func (s nameSet) take(want string) string {
	name := want
	for s[name] > 0 {
		s[want]++
		name = clip(want, limits.Name-suffixBytes) + "-" + strconv.Itoa(s[want])
	}
	s[name]++
	return name
}

// rename maps distinct names to distinct valid ones. A name that is valid already stays as it is.
func (s nameSet) rename(names []string, valid func(string) string) map[string]string {
	renamed := make(map[string]string)
	for _, name := range names {
		if valid(name) == name {
			renamed[name] = s.take(name)
		}
	}
	for _, name := range names {
		if renamed[name] == "" {
			renamed[name] = s.take(valid(name))
		}
	}
	return renamed
}
