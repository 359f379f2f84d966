package manifest

import (
	"errors"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// documents yields the root of each document, and stops after a flaw.
func documents(text string) iter.Seq2[*yaml.Node, *flaw] {
	body, braced := strings.CutPrefix(strings.TrimSpace(text), "{")
	if !braced {
		return yamlDocuments(text)
	}
	roots, notJSON := parseJSON(text)
	// YAML may start with a brace too, but it would take a JSON comment for part of the next value.
	if notJSON != nil && notJSON.problem != jsonComment {
		// If it is neither, a quoted first key tells which complaint will make sense to its author.
		meantAsJSON := strings.HasPrefix(strings.TrimSpace(body), `"`)
		if !meantAsJSON || isYAML(text) {
			return yamlDocuments(text)
		}
	}
	return func(yield func(*yaml.Node, *flaw) bool) {
		for _, root := range roots {
			if !yield(root, nil) {
				return
			}
		}
		if notJSON != nil {
			yield(nil, notJSON)
		}
	}
}

func isYAML(text string) bool {
	for _, f := range yamlDocuments(text) {
		if f != nil {
			return false
		}
	}
	return true
}

func yamlDocuments(text string) iter.Seq2[*yaml.Node, *flaw] {
	return func(yield func(*yaml.Node, *flaw) bool) {
		// The parser reads 1.2, but refuses a directive that says so.
		text := strings.ReplaceAll("\n"+text, "\n%YAML 1.2", "\n%YAML 1.1")[1:]
		decoder := yaml.NewDecoder(strings.NewReader(text))
		for {
			var document yaml.Node
			switch err := decoder.Decode(&document); {
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				yield(nil, yamlFlaw(text, err))
				return
			case !yield(document.Content[0], nil):
				return
			}
		}
	}
}

// yamlFlaw adds to the parser's complaint the line, where it has none, and the usual cure. The
// parser has no typed errors, so this goes by their text; a miss only loses the advice.
func yamlFlaw(text string, err error) *flaw {
	problem, line := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if m := regexp.MustCompile(`^line (\d+): (.*)`).FindStringSubmatch(problem); m != nil {
		line, _ = strconv.Atoi(m[1])
		problem = m[2]
	}
	const quoteGlob = "put a glob that starts with * in quotes"
	if anchor, ok := strings.CutPrefix(problem, "unknown anchor '"); ok {
		alias := "*" + strings.TrimSuffix(anchor, "' referenced")
		if at := regexp.MustCompile(`[\s\[,{]` + regexp.QuoteMeta(alias[:min(len(alias), 100)])).FindStringIndex(text); at != nil {
			line = lineAt(text, at[0]+1)
		}
		return flawAt(line, "%s is an alias of no anchor; %s", clip(alias), quoteGlob)
	}
	if strings.Contains(problem, "control characters") {
		if at := strings.IndexFunc(text, isForbidden); at >= 0 {
			return flawAt(lineAt(text, at), "YAML does not allow the character %.1q; remove it", text[at:])
		}
	}
	if f := slipNear(text, line, problem); f != nil {
		return f
	}
	switch {
	case strings.Contains(problem, "alphabetic or numeric"):
		problem += "; " + quoteGlob
	case strings.Contains(problem, "did not find expected"), strings.Contains(problem, "not allowed in this context"):
		problem += "; check the indentation, quotes and brackets from this line on"
	}
	return flawAt(max(line, 1), "this is not valid YAML: %s", clip(problem))
}

// slipNear looks for a slip of typing or pasting that explains the parser's complaint. The parser
// names the line where the enclosing value began, or the line after the slip.
func slipNear(text string, line int, problem string) *flaw {
	number := 0
	for source := range strings.Lines(text) {
		number++
		content := strings.TrimLeft(source, " \t")
		tabbed := strings.Contains(source[:len(source)-len(content)], "\t")
		switch {
		case strings.HasPrefix(content, "#"):
		case tabbed && number >= line && strings.Contains(problem, "tab character"),
			tabbed && number == max(line, 1) && strings.Contains(problem, "cannot start any token"):
			return flawAt(number, "this line is indented with a tab; YAML needs spaces")
		case number > line+1:
		case strings.HasPrefix(source, "```"):
			return flawAt(number, "this is a Markdown fence; remove the ``` lines")
		case strings.HasPrefix(source, "//"):
			return flawAt(number, "// starts no comment in YAML or JSON; remove the line")
		case number < line-1:
		case strings.HasPrefix(content, "\u00a0"), strings.Contains(content, ":\u00a0"):
			return flawAt(number, "this line has a no-break space (U+00A0); type a plain space instead")
		}
	}
	return nil
}

func isForbidden(r rune) bool {
	return unicode.IsControl(r) && !strings.ContainsRune("\t\n\u0085", r) || r == 0xFFFE || r == 0xFFFF
}
