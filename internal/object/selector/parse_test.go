package selector

import (
	"slices"
	"strings"
	"testing"
)

// Waiters keep their selectors as text, so these answers must never change.
func TestParse(t *testing.T) {
	t.Parallel()
	for text, want := range map[string][]Term{
		" ":               nil,
		"gpu":             {{Key: "gpu"}},
		"!gpu":            {{Key: "gpu", Not: true}},
		"os=":             {{Key: "os", HasValue: true}},
		" os = linux , a": {{Key: "os", Value: "linux", HasValue: true}, {Key: "a"}},
		"os != é":         {{Key: "os", Value: "é", HasValue: true, Not: true}},
	} {
		if got, err := Parse(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"a,", ",a", "=a", "!", "!a=b", "a==b", "a b", "a&&b", "a in (b)", "a=b=c", "a>1"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("os=linux, !gpu,arch!=arm,lab")
	f.Fuzz(func(t *testing.T, text string) {
		terms, err := Parse(text)
		if err != nil {
			return
		}
		var parts []string
		for _, term := range terms {
			not := map[bool]string{true: "!"}[term.Not]
			if term.HasValue {
				parts = append(parts, term.Key+not+"="+term.Value)
			} else {
				parts = append(parts, not+term.Key)
			}
		}
		if again, err := Parse(strings.Join(parts, ",")); err != nil || !slices.Equal(again, terms) {
			t.Errorf("%q gave %+v, and written out again %+v, %v", text, terms, again, err)
		}
	})
}
