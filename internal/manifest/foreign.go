package manifest

import (
	"io"
	"os"

	"go.yaml.in/yaml/v3"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
)

// ReadYAML reads the documents of a file that is no manifest, or of stdin for "-", with the
// encodings, the limit and the errors of Load.
func ReadYAML(path string, stdin io.Reader) ([]*yaml.Node, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, unreadable(path, err)
		}
		defer file.Close()
		stdin = file
	}
	data, err := io.ReadAll(io.LimitReader(stdin, limits.Apply+1))
	if err != nil {
		return nil, unreadable(path, err)
	}
	return parseForeign(path, data)
}

func parseForeign(path string, data []byte) ([]*yaml.Node, error) {
	at, room := place{source: sourceName(path)}, limits.Apply-len(data)
	oversize := errorAt(0, "the file passes the limit of %d MiB, with aliases expanded", limits.Apply>>20)
	if room < 0 {
		return nil, oversize.in(at)
	}
	text, err := plaintext.Decode(data)
	if err != nil {
		return nil, errorAt(0, "%v", err).in(at)
	}
	var roots []*yaml.Node
	audit := auditor{room: &room, weights: make(map[*yaml.Node]int)}
	for root, failure := range documents(text) {
		at.document++
		if failure == nil {
			_, failure = audit.weigh(root)
		}
		if room < 0 {
			failure = oversize
		}
		if failure != nil {
			return nil, failure.in(at)
		}
		roots = append(roots, root)
	}
	return roots, nil
}
