package glob_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/object/glob"
)

func TestCommonAgreesWithTryingEveryName(t *testing.T) {
	t.Parallel()
	const longest = 6
	letters := []string{"a", "b", "é"}
	names := slices.Clone(letters)
	for i := 0; i < len(names); i++ {
		for _, letter := range letters {
			if len(names[i]+letter) <= longest {
				names = append(names, names[i]+letter)
			}
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return len(a) - len(b) })

	random, parts, overlaps := rand.New(rand.NewPCG(1, 2)), append(letters, "*", "*", "?"), 0
	const rounds = 4000
	for range rounds {
		patterns := make([]string, 2+random.IntN(2))
		for k := range patterns {
			for range 1 + random.IntN(6) {
				patterns[k] += parts[random.IntN(len(parts))]
			}
		}
		allMatch := func(name string) bool {
			return !slices.ContainsFunc(patterns, func(pattern string) bool { return !glob.Match(pattern, name) })
		}
		want := ""
		if i := slices.IndexFunc(names, allMatch); i >= 0 {
			want = names[i]
			overlaps++
		}
		got, err := (&glob.Search{Longest: longest, Steps: 1 << 20}).Common(patterns...)
		if err != nil || len(got) != len(want) || got != "" && !allMatch(got) {
			t.Fatalf("Common(%q) = %q, %v; want a name such as %q", patterns, got, err, want)
		}
	}
	if overlaps < rounds/10 || overlaps > rounds*9/10 {
		t.Errorf("%d of %d rounds overlap, so one answer is hardly tested", overlaps, rounds)
	}
}

func TestCommonStopsAtItsBudget(t *testing.T) {
	search := glob.Search{Longest: 253, Steps: 10_000}
	if _, err := search.Common(strings.Repeat("*a", 200)+"*", strings.Repeat("*b", 200)+"*"); !errors.Is(err, glob.ErrBudget) {
		t.Errorf("got %v", err)
	}
}
