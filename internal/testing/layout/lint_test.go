// Package layout_test checks that the linter's rules still name files and packages that exist. A rule
// whose path has gone stale reports nothing, so a move would switch it off unnoticed.
package layout_test

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const (
	root   = "../../.."
	module = "github.com/varroa-fleet/recorder/"
)

type lintConfig struct {
	Linters struct {
		Settings struct {
			Depguard struct {
				Rules map[string]struct {
					Files, Allow []string
					Deny         []struct{ Pkg string }
				}
			}
		}
		Exclusions struct {
			Rules []struct {
				Path       string
				PathExcept string `yaml:"path-except"`
			}
		}
	}
}

func TestEveryPathOfTheLinterMatchesAFile(t *testing.T) {
	text, err := os.ReadFile(root + "/.golangci.yml")
	if err != nil {
		t.Fatal(err)
	}
	patterns := pathPatterns(t, text)
	if len(patterns) == 0 {
		t.Fatal("no path was found in .golangci.yml; has its layout changed?")
	}
	for _, pattern := range unmatched(patterns, goFiles(t)) {
		t.Errorf(".golangci.yml has a path that matches no Go file: %s", pattern)
	}
}

func TestEachKindOfStalePathIsFound(t *testing.T) {
	config := `
linters:
  settings:
    depguard:
      rules:
        rule:
          files: ["${base-path}/{a,moved}/**", "${base-path}/a/*.go", "!$test"]
          allow: [$gostd, ` + module + `a/b, ` + module + `allowed]
          deny: [{pkg: ` + module + `a$}, {pkg: k8s.io/}]
  exclusions:
    rules:
      - path-except: ^(a|gone)/
`
	got := unmatched(pathPatterns(t, []byte(config)), []string{"a/b/c.go"})
	want := []string{`^a/[^/]*\.go$`, `^a/[^/]+$`, `^allowed/`, `^gone/`, `^moved/.*$`}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

var (
	globChoice   = regexp.MustCompile(`\{([^{}]*)\}`)
	regexpChoice = regexp.MustCompile(`\(([^()]*)\)`)
	globToRegexp = strings.NewReplacer("**", ".*", "*", "[^/]*", ".", `\.`)
)

// pathPatterns turns each glob, path and package of this module into a regular expression for files.
func pathPatterns(t *testing.T, text []byte) (patterns []string) {
	var config lintConfig
	if err := yaml.Unmarshal(text, &config); err != nil {
		t.Fatal(err)
	}
	for _, rule := range config.Linters.Settings.Depguard.Rules {
		for _, glob := range rule.Files {
			if glob = strings.TrimPrefix(glob, "!"); glob == "$test" {
				continue
			}
			for _, one := range expand(strings.TrimPrefix(glob, "${base-path}/"), globChoice, ",") {
				patterns = append(patterns, "^"+globToRegexp.Replace(one)+"$")
			}
		}
		packages := rule.Allow
		for _, denied := range rule.Deny {
			packages = append(packages, denied.Pkg)
		}
		for _, pkg := range packages {
			folder, ours := strings.CutPrefix(pkg, module)
			if exact, isExact := strings.CutSuffix(folder, "$"); ours && isExact {
				patterns = append(patterns, "^"+exact+"/[^/]+$")
			} else if ours {
				patterns = append(patterns, "^"+strings.TrimSuffix(folder, "/")+"/")
			}
		}
	}
	for _, rule := range config.Linters.Exclusions.Rules {
		for _, path := range []string{rule.Path, rule.PathExcept} {
			if path != "" {
				patterns = append(patterns, expand(path, regexpChoice, "|")...)
			}
		}
	}
	return patterns
}

// expand spells out the choices in a pattern, so that one which matches cannot cover for a stale one.
func expand(pattern string, choice *regexp.Regexp, separator string) (all []string) {
	at := choice.FindStringSubmatchIndex(pattern)
	if at == nil {
		return []string{pattern}
	}
	for one := range strings.SplitSeq(pattern[at[2]:at[3]], separator) {
		all = append(all, expand(pattern[:at[0]]+one+pattern[at[1]:], choice, separator)...)
	}
	return all
}

func unmatched(patterns, files []string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(patterns)), func(pattern string) bool {
		return slices.ContainsFunc(files, regexp.MustCompile(pattern).MatchString)
	})
}

func goFiles(t *testing.T) (files []string) {
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
		if path == ".git" || path == "bin" {
			if info, err := os.Stat(root + "/" + path); err == nil && info.IsDir() {
				return fs.SkipDir
			}
		}
		if strings.HasSuffix(path, ".go") {
			files = append(files, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}
