package lockable

import (
	"regexp"
	"strings"
)

// unresolved goes before each ${VARIABLE} that has no default, and so tells it from an escaped one. Only Jenkins
// knows its value. It may be a secret, so it is never looked for in the environment.
const unresolved = "\x00"

var (
	// variable matches ${...} and its escape ^${...}.
	variable    = regexp.MustCompile(`\^?\$\{[^}]*\}`)
	withDefault = regexp.MustCompile(`^\$\{[^$:]+:-([^$]*)\}$`)
)

// expand does to a text what JCasC would do if no variable were set.
func (r *report) expand(text string) string {
	return variable.ReplaceAllStringFunc(text, func(found string) string {
		if literal, isEscaped := strings.CutPrefix(found, "^"); isEscaped {
			return literal
		}
		if match := withDefault.FindStringSubmatch(found); match != nil {
			r.warnf("%s is taken to have its default; if Jenkins sets the variable, put the value in its place", quoted(found))
			return match[1]
		}
		// With a space in it, it would be split into several labels.
		return unresolved + strings.Join(strings.Fields(found), "_")
	})
}

func hasVariable(text string) bool { return strings.Contains(text, unresolved) }

// written returns a text with its variables as the file has them.
func written(text string) string { return strings.ReplaceAll(text, unresolved, "") }
