package casc

import (
	"bytes"
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/varroa-fleet/recorder/internal/manifest"
)

const (
	rootKey     = "jenkins"
	strategyKey = "authorizationStrategy"
	mergeTag    = "!!merge"
)

// replaceStrategy drops every jenkins.authorizationStrategy from text, and adds that of roles if they
// are given. Values and comments stay, though the layout may not. If nothing else is left beside
// roles, it returns them as they are.
func replaceStrategy(text string, roles []byte) (result []byte, changed bool, err error) {
	documents, err := manifest.ParseYAML(text)
	if err != nil {
		return nil, false, err
	}
	for _, document := range documents {
		for _, jenkins := range values(document.Content[0], rootKey) {
			changed = drop(jenkins, strategyKey) || changed
		}
	}
	if roles != nil {
		i := slices.IndexFunc(documents, hasSettings)
		if i < 0 {
			return roles, true, nil
		}
		if err := insert(documents[i].Content[0], roles); err != nil {
			return nil, false, err
		}
	} else if !changed {
		return nil, false, nil
	}
	result, err = format(documents)
	return result, true, err
}

// layers returns the mapping n and all that it merges, or nothing if n is no mapping.
func layers(n *yaml.Node) (mappings []*yaml.Node) {
	seen := make(map[*yaml.Node]bool)
	for queue := []*yaml.Node{n}; len(queue) > 0; queue = queue[1:] {
		m := manifest.Resolve(queue[0])
		if m.Kind != yaml.MappingNode || seen[m] {
			continue
		}
		seen[m], mappings = true, append(mappings, m)
		for pair := range slices.Chunk(m.Content, 2) {
			if pair[0].Tag == mergeTag {
				queue = append(queue, manifest.Merged(pair[1])...)
			}
		}
	}
	return mappings
}

func values(n *yaml.Node, key string) (found []*yaml.Node) {
	for _, m := range layers(n) {
		for pair := range slices.Chunk(m.Content, 2) {
			if manifest.Resolve(pair[0]).Value == key {
				found = append(found, manifest.Resolve(pair[1]))
			}
		}
	}
	return found
}

func drop(n *yaml.Node, key string) (dropped bool) {
	for _, m := range layers(n) {
		var kept []*yaml.Node
		for pair := range slices.Chunk(m.Content, 2) {
			if manifest.Resolve(pair[0]).Value != key {
				kept = append(kept, pair...)
			}
		}
		dropped = dropped || len(kept) < len(m.Content)
		m.Content = kept
	}
	return dropped
}

// hasSettings reports whether a document has more than an empty jenkins.
func hasSettings(document *yaml.Node) bool {
	root := document.Content[0]
	if jenkins := values(root, rootKey); len(jenkins) == 1 && len(root.Content) == 2 {
		root = jenkins[0]
	}
	return len(root.Content) > 0 || root.Kind == yaml.ScalarNode && root.Tag != "!!null"
}

func insert(root *yaml.Node, roles []byte) error {
	var ours yaml.Node
	if err := yaml.Unmarshal(roles, &ours); err != nil {
		return err
	}
	key, jenkins := ours.Content[0].Content[0], ours.Content[0].Content[1]
	// The header would claim the whole file.
	key.HeadComment = ""
	switch theirs := values(root, rootKey); {
	case root.Kind != yaml.MappingNode:
		return errors.New("it is no JCasC file: its top level is not a mapping")
	case len(theirs) == 0:
		root.Content = append(root.Content, key, jenkins)
	case theirs[0].Kind == yaml.MappingNode:
		theirs[0].Content = append(theirs[0].Content, jenkins.Content...)
	case theirs[0].Tag == "!!null":
		*theirs[0] = *jenkins
	default:
		return errors.New("its jenkins is not a mapping")
	}
	return nil
}

// format writes documents, and reads them back, so that no slip of the writer changes a setting.
func format(documents []*yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	anchors := make(map[*yaml.Node]bool)
	for _, document := range documents {
		mend(document, anchors)
		if err := encoder.Encode(document); err != nil {
			return nil, err
		}
	}
	if err := encoder.Close(); err != nil {
		return nil, err
	}
	again, err := manifest.ParseYAML(out.String())
	if err != nil || !slices.EqualFunc(documents, again, same) {
		return nil, errors.New("the rest of the file would not stay as it is; remove the strategy by hand")
	}
	return out.Bytes(), nil
}

// mend readies a tree for the writer. An anchor that was dropped moves to its first alias.
func mend(n *yaml.Node, anchors map[*yaml.Node]bool) {
	anchors[n] = true
	if n.Style&yaml.FoldedStyle != 0 {
		// The writer adds blank lines to folded text that has indented lines, as scripts do.
		n.Style ^= yaml.FoldedStyle | yaml.LiteralStyle
	}
	if n.Tag == mergeTag {
		n.Tag = "" // or it is spelt out
	}
	for i, child := range n.Content {
		if child.Kind == yaml.AliasNode && !anchors[child.Alias] {
			n.Content[i] = child.Alias
		} else if anchors[child] {
			n.Content[i] = &yaml.Node{Kind: yaml.AliasNode, Value: child.Anchor, Alias: child}
		}
		mend(n.Content[i], anchors)
	}
}

// same compares as JCasC reads, to which every scalar is text.
func same(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Value == b.Value && a.Anchor == b.Anchor && slices.EqualFunc(a.Content, b.Content, same)
}
