package object

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

var (
	// To Go a count with a leading zero is plain text.
	countSyntax  = regexp.MustCompile(`^\{(0|[1-9]\d*)(,(0|[1-9]\d*)?)?\}`)
	groupSyntax  = regexp.MustCompile(`^\(\?(:|i:|i\))`)
	escapeSyntax = regexp.MustCompile(`^\\([dDwWsStnrf[:punct:] ]|x[0-7][[:xdigit:]])`)
)

// Pattern is a regular expression that means to Go what it means to Java.
type Pattern struct {
	whole       *regexp.Regexp
	ignoresCase bool
}

// CompilePattern accepts only syntax that is known to be the same in both. Jenkins reads the pattern
// with Java, so anything else could grant what can-i denies, or stop Jenkins from starting.
func CompilePattern(text string) (*Pattern, error) {
	if _, err := syntax.Parse(text, syntax.Perl); err != nil {
		if flaw, ok := errors.AsType[*syntax.Error](err); ok {
			err = fmt.Errorf("%s: %#.64q", flaw.Code, flaw.Expr)
		}
		return nil, fmt.Errorf("the pattern is not a regular expression that both Go and Java read: %w", err)
	}
	s := patternScanner{rest: text}
	for s.rest != "" {
		at := s.rest
		if advice := s.step(); advice != "" {
			return nil, fmt.Errorf("the pattern may mean one thing to Go and another to Java at %#.16q; %s", at, advice)
		}
	}
	if s.ignoresCase && utf8.RuneCountInString(text) != len(text) {
		return nil, errors.New("with (?i) Java ignores the case of ASCII letters only, and Go of all; write both cases in [brackets]")
	}
	whole, err := regexp.Compile(`^(?:` + text + `)$`)
	if err != nil {
		return nil, errors.New("the pattern is too complex")
	}
	return &Pattern{whole: whole, ignoresCase: s.ignoresCase}, nil
}

// Matches reports whether the pattern matches all of a name, which must have no control character
// and no Unicode line or paragraph separator: the two languages differ on what ends a line.
func (p *Pattern) Matches(name string) bool {
	if p.ignoresCase {
		// Go folds the Kelvin sign and the long s to ASCII letters. To an ASCII pattern in Java they
		// are like any other foreign letter.
		name = strings.NewReplacer("\u212a", "é", "\u017f", "é").Replace(name)
	}
	return p.whole.MatchString(name)
}

// patternScanner walks a pattern that Go has parsed. Its methods consume one element, and return
// advice if they cannot vouch for it.
type patternScanner struct {
	rest        string
	ignoresCase bool
	// fixed is set after an element that may not be repeated.
	fixed bool
	// anchored has an entry for each open group: whether there is an anchor in it.
	anchored []bool
}

func (s *patternScanner) take(prefix string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

func (s *patternScanner) takeMatch(re *regexp.Regexp) string {
	match := re.FindString(s.rest)
	s.rest = s.rest[len(match):]
	return match
}

func (s *patternScanner) step() (advice string) {
	fixed := s.fixed
	s.fixed = false
	switch {
	case s.take("*"), s.take("+"), s.take("?"), s.takeMatch(countSyntax) != "":
		// Java stops repeating after a turn that matched no text, and Go does not.
		if fixed {
			return "do not repeat (?i), an anchor, or a group with an anchor in it"
		}
	case s.take("{"):
		return `write \{ for a brace, or a count such as {2,5}`
	case s.take("^"), s.take("$"), s.take(`\A`), s.take(`\z`):
		s.fixed = true
		for i := range s.anchored {
			s.anchored[i] = true
		}
	case strings.HasPrefix(s.rest, "(?"):
		group := s.takeMatch(groupSyntax)
		if group == "" {
			return "of the (? forms, use only (?:...), (?i) and (?i:...)"
		}
		s.ignoresCase = s.ignoresCase || group != "(?:"
		if s.fixed = group == "(?i)"; !s.fixed {
			s.anchored = append(s.anchored, false)
		}
	case s.take("("):
		s.anchored = append(s.anchored, false)
	case s.take(")"):
		last := len(s.anchored) - 1
		s.fixed, s.anchored = s.anchored[last], s.anchored[:last]
	case s.take("["):
		return s.class()
	case s.take(`\Q`):
		quoted, rest, closed := strings.Cut(s.rest, `\E`)
		if s.rest = rest; !closed || quoted == "" {
			return `put some text between \Q and \E`
		}
	default:
		return s.character()
	}
	return ""
}

func (s *patternScanner) class() (advice string) {
	s.take("^")
	for first := true; s.rest != "" && (first || !s.take("]")); first = false {
		if s.take("[") || s.take("]") || s.take("&&") {
			return `inside brackets, write \[, \] and \&`
		}
		if advice := s.character(); advice != "" {
			return advice
		}
	}
	return ""
}

func (s *patternScanner) character() (advice string) {
	if s.rest[0] != '\\' {
		s.rest = s.rest[1:]
	} else if s.takeMatch(escapeSyntax) == "" {
		return `of the escapes, use only \d, \w, \s, their capitals, and \ before punctuation`
	}
	return ""
}
