package manifest

import (
	"go.yaml.in/yaml/v3"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
)

// parseForeign returns the documents of a file that is no manifest, with the encodings, the limit and the
// errors of Load.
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
	roots, failure := documents(text, fileBounds, &room)
	if room < 0 {
		failure = oversize
	}
	if failure != nil {
		at.document = len(roots) + 1
		return nil, failure.in(at)
	}
	return roots, nil
}
