package object_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/object"
)

// What Java 17 answers is in the last column.
var matches = []struct {
	pattern, name string
	want          bool
}{
	{`payments/.*-production`, "payments/eu/api-production", true},
	{`payments/.*-production`, "old/payments/api-production", false},
	{`payments/.*-production`, "payments/api-production-copy", false},
	{`a|ab`, "ab", true},
	{`a|b`, "ab", false},
	{`^team-[\w-.]{2,}(/.*)?$`, "team-a.b/x", true},
	{`\Qa.b (c)\E/\d+`, "a.b (c)/12", true},
	{`a\.b`, "a-b", false},
	{`\w`, "é", false},
	{`.`, "😀", true},
	{`(?i)team-.*`, "TEAM-a", true},
	{`(?i:a)b`, "AB", false},
	{`(?i)k`, "\u212a", false},
	{`(?i)[^s]`, "\u017f", true},
	{`[$\{]x}]`, "{x}]", true},
}

func TestPatternsMatchAsInJava(t *testing.T) {
	for _, c := range matches {
		p, err := object.CompilePattern(c.pattern)
		if err != nil || p.Matches(c.name) != c.want {
			t.Errorf("%s on %q: want %t; error: %v", c.pattern, c.name, c.want, err)
		}
	}
}

var onlyJava = []string{`(?!a).*`, `(?<=a)b`, `(a)\1`, `a*+`, `(?>a)`, `\p{javaLowerCase}`, `\h`, `\u0041`, `a\Z`, `(?x)a b`, `a{1001}`}

// Go reads these, and Java refuses them, reads them otherwise, or reads others of their kind otherwise.
var divergent = []string{
	`[[:alpha:]]+`, `[a-z&&[^b]]`, `[a&&b]`, `[a[b]]`, `[]a]`, `(?P<n>a)`, `(?<a_b>a)`, `(?U)a+`, `(?s).`, `(?i)é`, `(?i)\xe9`,
	`a{,3}`, `a{b}`, `a{01}`, `{`, `\bé`, `\v`, `\101`, `\0`, `\p{Greek}`, `\pL`, `a(?i)*`, `(^|a){2}`, `a\Q\E*`, `\Qa`,
}

func TestPatternsThatDifferAreRefused(t *testing.T) {
	for _, pattern := range append(append([]string{`(`, `a)|(b`, `*`, `[`, `\`}, onlyJava...), divergent...) {
		if _, err := object.CompilePattern(pattern); !strings.Contains(fmt.Sprint(err), "Java") {
			t.Errorf("%s: got %v", pattern, err)
		}
	}
}

func FuzzCompilePattern(f *testing.F) {
	for _, c := range matches {
		f.Add(c.pattern, c.name)
	}
	for _, pattern := range divergent {
		f.Add(pattern, "a")
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		p, err := object.CompilePattern(pattern)
		if err != nil {
			return
		}
		// The scanner and Go agree on where groups and classes end, so a group around it is harmless.
		if wrapped, err := object.CompilePattern("(?:" + pattern + ")"); len(pattern) < 500 && (err != nil || wrapped.Matches(name) != p.Matches(name)) {
			t.Errorf("%q differs inside a group on %q: %v", pattern, name, err)
		}
	})
}
