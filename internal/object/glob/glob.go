// Package glob matches lock names and job paths against the globs of an export. It is pure, and
// its answers decide replicated state, so a change to them is a change of the stored format.
package glob

import (
	"strings"
	"unicode/utf8"
)

// retry is where matching resumes once a star has taken one more character.
type retry struct {
	pattern, name int
	set           bool
}

// Match reports whether pattern matches the whole of name. A "?" stands for one character and a
// "*" for any number of them, neither for a slash; two or more stars in a row cross slashes too.
// All else is literal, so every pattern is valid. A byte that is not UTF-8 is one character.
//
// Match never allocates, and takes time in proportion to len(pattern) * len(name) at worst.
func Match(pattern, name string) bool {
	// Only the latest star of each sort is ever retried. What precedes it has matched as early
	// as it can, and the star can absorb whatever a later match would have covered.
	var single, double retry
	p, n := 0, 0
	for p < len(pattern) || n < len(name) {
		if p < len(pattern) && pattern[p] == '*' {
			first := p
			for p < len(pattern) && pattern[p] == '*' {
				p++
			}
			if p-first == 1 {
				single = retry{p, n, true}
			} else {
				single, double = retry{}, retry{p, n, true}
			}
			continue
		}
		want, got := character(pattern[p:]), character(name[n:])
		if got != "" && (want == got || want == "?" && got != "/") {
			p, n = p+len(want), n+len(got)
			continue
		}

		switch {
		case single.set && single.name < len(name) && name[single.name] != '/':
			single.name += len(character(name[single.name:]))
			p, n = single.pattern, single.name
		case !double.set || double.name == len(name):
			return false
		case single.set:
			// The single star has already tried all that a later start in this segment
			// could reach. Skipping to the next segment keeps the time from being cubic.
			slash := strings.IndexByte(name[double.name:], '/')
			if slash < 0 {
				return false
			}
			double.name += slash + 1
			single = retry{}
			p, n = double.pattern, double.name
		default:
			double.name += len(character(name[double.name:]))
			p, n = double.pattern, double.name
		}
	}
	return true
}

// character returns the first character of s, or "" if there is none.
func character(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return s[:size]
}
