package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// toYAML rewrites JSON as YAML, so that both have the same fields. It goes from tokens to nodes:
// a YAML library that reads the JSON, or chooses the quoting, takes some strings for other things.
func toYAML(text []byte) ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	root, err := nextNode(decoder)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(root); err != nil {
		return nil, err
	}
	err = encoder.Close()
	return out.Bytes(), err
}

func nextNode(decoder *json.Decoder) (*yaml.Node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch token := token.(type) {
	case nil:
		node.Value = "null"
	case string:
		if node.Value = token; !plainWord(token) {
			node.Style = yaml.DoubleQuotedStyle
		}
	case json.Delim:
		if node.Kind = yaml.SequenceNode; token == '{' {
			node.Kind = yaml.MappingNode
		}
		for decoder.More() {
			child, err := nextNode(decoder)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = decoder.Token()
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}

// plainWord reports whether every version of YAML reads the text, unquoted, as that string.
func plainWord(text string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	keywords := []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
	return strings.IndexAny(text, letters) == 0 && strings.Trim(text, letters+"0123456789-_./") == "" &&
		!slices.Contains(keywords, strings.ToLower(text))
}
