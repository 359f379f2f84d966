package manifest

import (
	"errors"
	"io"
	"iter"
	"strings"

	"go.yaml.in/yaml/v3"
)

// documents yields the root of each document, and stops after an error.
func documents(text string) iter.Seq2[*yaml.Node, *parseError] {
	roots, isJSON, failure := parseJSON(text)
	if !isJSON {
		return yamlDocuments(text)
	}
	return func(yield func(*yaml.Node, *parseError) bool) {
		for _, root := range roots {
			if !yield(root, nil) {
				return
			}
		}
		if failure != nil {
			yield(nil, failure)
		}
	}
}

func yamlDocuments(text string) iter.Seq2[*yaml.Node, *parseError] {
	return func(yield func(*yaml.Node, *parseError) bool) {
		// The parser reads 1.2, but refuses a directive that says so.
		text := strings.ReplaceAll("\n"+text, "\n%YAML 1.2", "\n%YAML 1.1")[1:]
		decoder := yaml.NewDecoder(strings.NewReader(text))
		for {
			var document yaml.Node
			switch err := decoder.Decode(&document); {
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				yield(nil, errorAt(0, "%s (indent with spaces, and quote a glob that starts with *)", clip(err.Error())))
				return
			case !yield(document.Content[0], nil):
				return
			}
		}
	}
}
