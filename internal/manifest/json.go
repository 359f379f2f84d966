package manifest

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const jsonComment = "JSON has no comments; remove this one, or write YAML"

// parseJSON reads a stream of JSON values into the nodes that YAML would give. The YAML parser
// cannot do this job: it refuses surrogate pairs, and values with no "---" between them. With a
// flaw come the values before it.
func parseJSON(text string) ([]*yaml.Node, *flaw) {
	var roots []*yaml.Node
	values := json.NewDecoder(strings.NewReader(text))
	t := jsonTokens{decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
	t.decoder.UseNumber()
	for {
		// Reading each value whole first gives exact offsets in errors, and bounds the nesting.
		err := values.Decode(new(json.RawMessage))
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		var root *yaml.Node
		if err == nil {
			root, err = t.node()
		}
		if err != nil {
			return roots, jsonFlaw(text, int(t.decoder.InputOffset()), err)
		}
		roots = append(roots, root)
	}
}

// jsonFlaw explains why the value at the offset start could not be read.
func jsonFlaw(text string, start int, err error) *flaw {
	// A stream's errors count from different places, so the offset is taken from a plain parse.
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text[start:]), new(json.RawMessage)))
	if !ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return flawAt(lineAt(text, len(text)-1), "the JSON ends before its brackets or quotes are closed")
	}
	offset := start + max(int(syntax.Offset)-1, 0)
	if strings.HasPrefix(text[offset:], "//") || strings.HasPrefix(text[offset:], "/*") {
		return flawAt(lineAt(text, offset), jsonComment)
	}
	return flawAt(lineAt(text, offset), "this is not valid JSON: %v", err)
}

type jsonTokens struct {
	decoder *json.Decoder
	text    string
	// line is the line at offset.
	offset, line int
}

func (t *jsonTokens) node() (*yaml.Node, error) {
	token, err := t.decoder.Token()
	if err != nil {
		return nil, err
	}
	end := int(t.decoder.InputOffset())
	t.line += strings.Count(t.text[t.offset:end], "\n")
	t.offset = end

	n := &yaml.Node{Kind: yaml.ScalarNode, Line: t.line, Tag: nullTag}
	switch token := token.(type) {
	case string:
		n.Tag, n.Value, n.Style = textTag, token, yaml.DoubleQuotedStyle
	case json.Number:
		n.Tag, n.Value = floatTag, token.String()
	case bool:
		n.Tag, n.Value = boolTag, strconv.FormatBool(token)
	case json.Delim:
		n.Kind, n.Tag = yaml.SequenceNode, listTag
		if token == '{' {
			n.Kind, n.Tag = yaml.MappingNode, mapTag
		}
		for t.decoder.More() {
			child, err := t.node()
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
		_, err = t.decoder.Token()
	}
	return n, err
}
