package rolestrategy

import (
	"regexp"
	"strings"

	"github.com/varroa-fleet/recorder/internal/object"
)

var (
	// javaToken matches one element of a Java pattern: a quotation, a class, a property, an escape, flags, the
	// opening of a group, a repeat, or any one character.
	javaToken = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\[\^?(?:\\.|[^\]\\])*\]|\\p\{\w+\}|\\x[[:xdigit:]]{2}|\\.|` +
		`\(\?[a-zA-Z-]*[:)]|\(\?<[a-zA-Z][a-zA-Z0-9]*>|\(\?|\{\d+,?\d*\}|.`)
	// javaFlags has, besides i, the flags that only concern line breaks, which no name in Jenkins has.
	javaFlags  = regexp.MustCompile(`^\(\?([isdm]*)(?:-([isdm]*))?([:)])$`)
	javaEscape = regexp.MustCompile(`\\p\{\w+\}|\\.`)

	// posixClasses are ASCII only in Java. What (?i) does to Lower and Upper depends on its version.
	posixClasses = map[string]string{
		`\p{Alpha}`: "a-zA-Z", `\p{Alnum}`: "a-zA-Z0-9", `\p{Digit}`: "0-9", `\p{XDigit}`: "0-9a-fA-F",
	}
	casedClasses = map[string]string{`\p{Lower}`: "a-z", `\p{Upper}`: "A-Z"}
)

// portable returns a Java pattern in the syntax that a binding accepts, or else as it is. To translate here,
// and not to accept more in bindings, lets nodes and mites of every version read the result.
func portable(pattern string) string {
	if _, err := object.CompilePattern(pattern); err == nil {
		return pattern
	}
	t := translation{ignoresCase: []bool{false}}
	for _, token := range javaToken.FindAllString(pattern, -1) {
		if !t.add(token) {
			return pattern
		}
	}
	t.endRun()
	if _, err := object.CompilePattern(t.out.String()); err != nil {
		return pattern
	}
	return t.out.String()
}

// translation drops all flags, and puts each run of elements whose case is ignored into (?i:...).
type translation struct {
	out strings.Builder
	// ignoresCase has an entry for the whole pattern, and one for each open group.
	ignoresCase []bool
	inRun       bool
	// afterFlags is set where Java would refuse a repeat.
	afterFlags bool
}

// add reports whether it could translate the token.
func (t *translation) add(token string) bool {
	top, afterFlags := len(t.ignoresCase)-1, t.afterFlags
	t.afterFlags = false
	switch flags := javaFlags.FindStringSubmatch(token); {
	case flags != nil:
		ignores := (t.ignoresCase[top] || strings.Contains(flags[1], "i")) && !strings.Contains(flags[2], "i")
		if flags[3] == ":" {
			t.open("(?:", ignores)
		} else {
			t.endRun()
			t.ignoresCase[top], t.afterFlags = ignores, true
		}
	case token == "(", strings.HasPrefix(token, "(?<"):
		t.open("(", t.ignoresCase[top])
	case token[0] == '(', token == ")" && top == 0:
		return false
	case token == ")":
		t.endRun()
		t.out.WriteString(token)
		t.ignoresCase = t.ignoresCase[:top]
	case token == "|":
		t.endRun()
		t.out.WriteString(token)
	case strings.ContainsAny(token[:1], "*+?{"):
		t.out.WriteString(token)
		return !afterFlags
	default:
		if t.ignoresCase[top] && !t.inRun {
			t.out.WriteString("(?i:")
			t.inRun = true
		}
		t.out.WriteString(t.element(token))
	}
	return true
}

func (t *translation) open(group string, ignoresCase bool) {
	t.endRun()
	t.out.WriteString(group)
	t.ignoresCase = append(t.ignoresCase, ignoresCase)
}

func (t *translation) endRun() {
	if t.inRun {
		t.out.WriteString(")")
	}
	t.inRun = false
}

// element spells out the escapes that only Java has.
func (t *translation) element(token string) string {
	switch {
	case token == `\Z`:
		return `\z`
	case token[0] == '[':
		return javaEscape.ReplaceAllStringFunc(token, t.members)
	case t.members(token) != token:
		return "[" + t.members(token) + "]"
	}
	return token
}

func (t *translation) members(escape string) string {
	if members, known := posixClasses[escape]; known {
		return members
	}
	if members, known := casedClasses[escape]; known && !t.inRun {
		return members
	}
	return escape
}
