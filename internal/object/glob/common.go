package glob

import (
	"errors"
	"strings"
)

// ErrBudget means that a Search has used up its steps.
var ErrBudget = errors.New("the search has used up its steps")

// stepsPerState is how many comparisons of two patterns' ends take as long as one state of a search.
const stepsPerState = 16

// Search looks for lock names that several patterns match. Such a name is not empty, and has no slash.
type Search struct {
	// Longest bounds the bytes of a name.
	Longest int
	// Steps is the work that is left, for all calls together.
	Steps int
}

// state has an offset in each pattern. Those of absent patterns stay 0.
type state [3]int

// Common returns a shortest name that all of two or three patterns match, or "" if there is none. The patterns
// must be UTF-8, and have no slash.
func (s *Search) Common(patterns ...string) (string, error) {
	if s.Steps--; s.Steps < 0 {
		return "", ErrBudget
	}
	if endsDiffer(patterns[0], patterns[len(patterns)-1]) {
		return "", nil
	}
	// This is Dijkstra's search of the product of the patterns' automata, with a queue for each length in bytes.
	type path struct {
		at   state
		name string
	}
	queues := map[int][]path{0: {{}}}
	seen := make(map[state]bool)
	for length := 0; len(queues) > 0 && length <= s.Longest; length++ {
		for i := 0; i < len(queues[length]); i++ {
			if s.Steps -= stepsPerState; s.Steps < 0 {
				return "", ErrBudget
			}
			p := queues[length][i]
			if seen[p.at] {
				continue
			}
			seen[p.at] = true
			if p.at.isFinal(patterns) {
				if p.name == "" {
					return anyCharacter, nil // the patterns have nothing but stars
				}
				return p.name, nil
			}
			for k, pattern := range patterns {
				if next := p.at; strings.HasPrefix(pattern[next[k]:], "*") {
					next[k]++
					queues[length] = append(queues[length], path{next, p.name})
				}
			}
			if next, c := p.at.step(patterns); c != "" {
				queues[length+len(c)] = append(queues[length+len(c)], path{next, p.name + c})
			}
		}
		delete(queues, length)
	}
	return "", nil
}

// anyCharacter goes into a name where each pattern has a wildcard.
const anyCharacter = "x"

func (at state) isFinal(patterns []string) bool {
	for k, pattern := range patterns {
		if at[k] < len(pattern) {
			return false
		}
	}
	return true
}

// step returns a character that each pattern takes next, and where it leads. It returns "" if there is none.
func (at state) step(patterns []string) (next state, c string) {
	for k, pattern := range patterns {
		switch want := character(pattern[at[k]:]); {
		case want == "*":
		case want == "?":
			at[k]++
		case want == "", c != "" && c != want:
			return at, ""
		default:
			at[k], c = at[k]+len(want), want
		}
	}
	if c == "" {
		c = anyCharacter
	}
	return at, c
}

// endsDiffer reports whether two patterns disagree before their first wildcard or after their last, as most do.
func endsDiffer(a, b string) bool {
	shorter := min(len(a), len(b))
	isWild := func(c byte) bool { return c == '*' || c == '?' }
	for i := 0; i < shorter && !isWild(a[i]) && !isWild(b[i]); i++ {
		if a[i] != b[i] {
			return true
		}
	}
	for i := 1; i <= shorter && !isWild(a[len(a)-i]) && !isWild(b[len(b)-i]); i++ {
		if a[len(a)-i] != b[len(b)-i] {
			return true
		}
	}
	return false
}
