package rolestrategy

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/object"
)

// The tests of jenkinsrbac check, with their model of Jenkins, that an import keeps the access.

// outcome returns the name and the subjects of each binding, or the error.
func outcome(text string, options Options) string {
	documents, err := manifest.Values("f", []byte(text))
	if err != nil {
		return err.Error()
	}
	options.Namespace = "n"
	objects, _, err := Import(documents, options)
	if err != nil {
		return err.Error()
	}
	var words []string
	for _, o := range objects {
		for _, s := range o.GetJenkinsRoleBinding().GetSubjects() {
			words = append(words, o.Name+"="+s.Name)
		}
	}
	return "imported " + strings.Join(words, " ") + "."
}

func rolesOf(section, user string) string {
	return fmt.Sprintf("{roleBased: {roles: {%s: [{name: r, entries: [{user: %q}]}]}}}", section, user)
}

func jcasc(section, user string) string {
	return "jenkins: {authorizationStrategy: " + rolesOf(section, user) + "}"
}

func TestRolesAreFoundWhereverTheyAreEmbedded(t *testing.T) {
	q := strconv.Quote
	const ann = "imported n.global.r=ann."
	short, script := "authorizationStrategy: "+q(rolesOf("global", "ann")), q(jcasc("global", "ann"))
	values := "controller: {JCasC: {" + short + "}}"
	configMap := "{kind: ConfigMap, data: {notes: '{{ no YAML', a.yaml: " + script + "}}"
	for text, want := range map[string]string{
		values:                                           ann,
		"master: {JCasC: {" + short + "}}":               ann,
		"jenkins: {" + values + "}":                      ann,
		"spec: {values: {" + values + "}}":               ann,
		"sources: [{helm: {values: " + q(values) + "}}]": ann,
		configMap:                    ann,
		"items: [" + configMap + "]": ann,
		"controller: {JCasC: {authorizationStrategy: unsecured, configScripts: {a: " + script + "}}}": ann,
		"JCasC: {configScripts: {a: " + script + ", b: " + q(jcasc("items", "bo")) + "}}":             "n.global.r=ann n.items.r=bo.",

		configMap + "\n---\n" + configMap:                                                "found 2, as in f, document 1, data and in f, document 2, data",
		"JCasC: {authorizationStrategy: {roleBased: {}}}":                                "takes text here",
		"JCasC: {authorizationStrategy: 'unsecured: {}'}":                                `the text of JCasC.authorizationStrategy, document 1: line 1: the authorizationStrategy is "unsecured"`,
		"JCasC: {authorizationStrategy: '{{ include . }}'}":                              "helm template",
		"JCasC: {configScripts: {a: " + q(jcasc("global", "{{ .Values.admin }}")) + "}}": "helm template",
	} {
		if got := outcome(text, Options{}); !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestVariablesAreExpandedAsInJCasC(t *testing.T) {
	options := Options{Variables: map[string]string{"A": "ann", "EMPTY": ""}}
	for name, want := range map[string]string{
		"${A}-${A:-x}":    "=ann-ann.",
		"${B:-${A}}s":     "=anns.",
		"${B:-${C:-a:b}}": "=a:b.",
		"^${A}${A}":       "=${A}ann.",
		"${A}${A":         "=ann${A.",
		"${EMPTY:-x}":     "imported .",
		"${B}":            `--var "B=VALUE"`,
		"${trim:${B:-x}}": "no value",
		"${B:-${A}":       "not closed",

		strings.Repeat("${B:-", 20) + strings.Repeat("}", 20): "nested more than",
	} {
		if got := outcome(jcasc("global", name), options); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestSkippingImportsNoPartOfAFlawedRole(t *testing.T) {
	const entries = ", entries: [{user: u}]}"
	for roles, want := range map[string]string{
		"{name: a, pattern: '(?!x).*'" + entries + ", {name: b" + entries:   "imported n.items.b=u.",
		"{name: a, patern: x}, {name: a" + entries + ", {name: b" + entries: "imported n.items.b=u.",
		"{name: '${M:-@Owner}'" + entries + ", {name: b" + entries:          "imported n.items.b=u.",
		"{name: '@Owner'" + entries:                                         "it is a macro",
	} {
		text := "jenkins: {authorizationStrategy: {roleBased: {roles: {items: [" + roles + "]}}}}"
		if got := outcome(text, Options{SkipUnsupported: true}); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", roles, got, want)
		}
	}
}

// translations has "" for a pattern that must stay as it is.
var translations = map[string]string{
	`(?i)shop/(?-i).*`:          `(?i:shop/).*`,
	`(?i)a+(b|(?-i)c)*d|e`:      `(?i:a+)((?i:b)|c)*(?i:d)|(?i:e)`,
	`(?i)a(?-i:b)[(|]\Q(?-i)\E`: `(?i:a)(?:b)(?i:[(|]\Q(?-i)\E)`,
	`(?s)(?<team>a)/.*\Z`:       `(a)/.*\z`,
	`\p{Lower}[\p{Alnum}\\p_]+`: `[a-z][a-zA-Z0-9\\p_]+`,
	`(?i)team-.*`:               "",
	`(?i)\p{Lower}`:             "",
	`(?iu)a`:                    "",
	`(?x)a b`:                   "",
	`a(?-i)*`:                   "",
	`(?s)(?!a).*`:               "",
	`(?s)(?<n>a)\k<n>`:          "",
	`(?s)a)`:                    "",
}

func TestJavaSyntaxIsTranslatedOnlyWhereItHasAnEqual(t *testing.T) {
	for pattern, want := range translations {
		if want == "" {
			want = pattern
		}
		if got := portable(pattern); got != want {
			t.Errorf("%s: got %s, want %s", pattern, got, want)
		}
	}
}

// Go scopes the flags i and s as Java does, so it can check a translation of them.
func FuzzPortable(f *testing.F) {
	for pattern := range translations {
		f.Add(pattern, "SHOP/a")
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		translated := portable(pattern)
		original, err := regexp.Compile(`\A(?:` + pattern + `)\z`)
		isPlain := !strings.ContainsFunc(name, func(c rune) bool { return c < ' ' || c > '~' })
		if translated == pattern || err != nil || !isPlain {
			return
		}
		if p, err := object.CompilePattern(translated); err != nil || p.Matches(name) != original.MatchString(name) {
			t.Errorf("%q became %q, which differs on %q: %v", pattern, translated, name, err)
		}
	})
}
