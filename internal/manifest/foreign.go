package manifest

import (
	"io"
	"os"

	"go.yaml.in/yaml/v3"

	"github.com/varroa-fleet/recorder/internal/limits"
)

// Text decodes a file that is no manifest as a manifest is decoded. Errors name the file.
func Text(path string, data []byte) (string, error) {
	text, f := decodeText(data)
	if f != nil {
		return "", f.in(place{source: sourceName(path)})
	}
	return text, nil
}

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
	at, room := place{source: sourceName(path)}, limits.Apply-len(data)
	oversize := flawAt(0, "it passes the limit of %d MiB, with aliases expanded", limits.Apply>>20)
	if room < 0 {
		return nil, oversize.in(at)
	}
	text, err := Text(path, data)
	if err != nil {
		return nil, err
	}
	var roots []*yaml.Node
	audit := auditor{room: &room, weights: make(map[*yaml.Node]int)}
	for root, f := range documents(text) {
		if at.document++; f == nil {
			_, f = audit.weigh(root)
		}
		if room < 0 {
			f = oversize
		}
		if f != nil {
			return nil, f.in(at)
		}
		roots = append(roots, root)
	}
	return roots, nil
}
