package selector

import (
	"fmt"
	"strings"
)

// Term is one requirement of a selector that is given as text.
type Term struct {
	Key string
	// Value counts only if HasValue. Otherwise any value will do.
	Value    string
	HasValue bool
	// Not turns the requirement round.
	Not bool
}

// Parse reads requirements with commas between them: KEY=VALUE, KEY!=VALUE, KEY or !KEY. Spaces around a key or a
// value do not count. An empty text has none.
func Parse(text string) ([]Term, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var terms []Term
	for part := range strings.SplitSeq(text, ",") {
		var t Term
		if t.Key, t.Value, t.HasValue = strings.Cut(strings.TrimSpace(part), "="); t.HasValue {
			t.Key, t.Not = strings.CutSuffix(t.Key, "!")
		} else {
			t.Key, t.Not = strings.CutPrefix(t.Key, "!")
		}
		t.Key, t.Value = strings.TrimSpace(t.Key), strings.TrimSpace(t.Value)
		if t.Key == "" || !Nameable(t.Key) || !Nameable(t.Value) {
			return nil, fmt.Errorf("%q is not KEY=VALUE, KEY!=VALUE, KEY or !KEY", part)
		}
		terms = append(terms, t)
	}
	return terms, nil
}

// Nameable reports whether a label's key or value can be named in a selector. It has no space, and none of the
// characters that this or another syntax of selectors gives a meaning.
func Nameable(text string) bool { return !strings.ContainsAny(text, " \t,=!&|()<>") }
