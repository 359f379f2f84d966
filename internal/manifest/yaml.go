package manifest

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// documents returns the root of each document of JSON or YAML text, and takes what aliases add from room.
// With an error come the sound documents before it.
func documents(text string, room *int) ([]*yaml.Node, *parseError) {
	roots, isJSON, failure := parseJSON(text)
	if !isJSON {
		// If both parsers fail, the text began as JSON, and that parser's complaint is the one to give.
		if yamlRoots, yamlFailure := yamlDocuments(text); yamlFailure == nil || failure == nil {
			roots, failure = yamlRoots, yamlFailure
		}
	}
	// An anchor may be used in a later document of its file.
	audit := auditor{room: room, weights: make(map[*yaml.Node]int)}
	for i, root := range roots {
		if _, f := audit.weigh(root); f != nil {
			return roots[:i], f
		}
	}
	return roots, failure
}

func yamlDocuments(text string) (roots []*yaml.Node, failure *parseError) {
	parsed, err := ParseYAML(text)
	for _, document := range parsed {
		roots = append(roots, document.Content[0])
	}
	if err != nil {
		failure = errorAt(0, "%s (indent with spaces, and quote a glob that starts with *)", clip(err.Error()))
	}
	return roots, failure
}

// ParseYAML returns the document nodes of text, unchecked. With an error come the documents before it.
func ParseYAML(text string) (documents []*yaml.Node, err error) {
	// The parser reads 1.2, but refuses a directive that says so.
	text = strings.ReplaceAll("\n"+text, "\n%YAML 1.2", "\n%YAML 1.1")[1:]
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return documents, err
		}
		documents = append(documents, document)
	}
}
