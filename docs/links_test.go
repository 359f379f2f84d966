// Package docs_test checks that the documentation's links lead somewhere.
package docs_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestEveryRelativeLinkResolves(t *testing.T) {
	repository := os.DirFS("..")
	pages := markdownFiles(t, repository)
	if !slices.Contains(pages, "README.md") {
		t.Fatalf("README.md is not among the pages that were found: %q", pages)
	}
	for _, page := range pages {
		for _, target := range brokenLinks(t, repository, page) {
			t.Errorf("%s links to %s, which does not exist", page, target)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	files := fstest.MapFS{
		"a/page.md": {Data: []byte("# Top\n[1](#top) [2](../b.md#the-run-flag) [3](../b.md#twice-1) [4](../a)\n" +
			"[5](https://example.com/x) `[6](code.md)`\n" +
			"[7](b.md) [8](#bottom) [9](../b.md#comment)\n")},
		"b.md": {Data: []byte("## The `run` flag?\n## Twice\n## Twice\n```sh\n# comment\n```\n")},
	}
	want := []string{"b.md", "#bottom", "../b.md#comment"}
	if got := brokenLinks(t, files, "a/page.md"); !slices.Equal(got, want) {
		t.Errorf("the broken links are %q, want %q", got, want)
	}
}

// markdownFiles lists the repository's pages. It skips what git and the build write.
func markdownFiles(t *testing.T, files fs.FS) []string {
	t.Helper()
	var pages []string
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains([]string{".git", "bin", "out"}, name) {
			return fs.SkipDir
		}
		if path.Ext(name) == ".md" {
			pages = append(pages, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return pages
}

// brokenLinks returns the relative links of a page whose file or heading is missing.
func brokenLinks(t *testing.T, files fs.FS, page string) []string {
	t.Helper()
	var broken []string
	text := codeSpan.ReplaceAllString(prose(t, files, page), "")
	for _, match := range link.FindAllStringSubmatch(text, -1) {
		target := match[1]
		if !strings.Contains(target, "://") && !resolves(t, files, page, target) {
			broken = append(broken, target)
		}
	}
	return broken
}

func resolves(t *testing.T, files fs.FS, page, target string) bool {
	t.Helper()
	relative, anchor, hasAnchor := strings.Cut(target, "#")
	file := page
	if relative != "" {
		file = path.Join(path.Dir(page), relative)
	}
	if _, err := fs.Stat(files, file); err != nil {
		return false
	}
	return !hasAnchor || slices.Contains(anchors(prose(t, files, file)), anchor)
}

// anchors returns the ids that GitHub gives to headings. A repeated heading gets a number: "limits", "limits-1".
func anchors(text string) []string {
	var ids []string
	repeats := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		slug := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		id := slug
		if repeats[slug] > 0 {
			id = fmt.Sprintf("%s-%d", slug, repeats[slug])
		}
		repeats[slug]++
		ids = append(ids, id)
	}
	return ids
}

// prose returns a page without its code blocks, where a shell comment would look like a heading.
func prose(t *testing.T, files fs.FS, page string) string {
	t.Helper()
	text, err := fs.ReadFile(files, page)
	if err != nil {
		t.Fatal(err)
	}
	return codeBlock.ReplaceAllString(string(text), "")
}
