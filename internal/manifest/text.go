package manifest

import (
	"strings"

	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
)

func decodeText(data []byte) (string, *flaw) {
	text, err := plaintext.Decode(data)
	if err != nil {
		return "", flawAt(0, "%v", err)
	}
	return text, nil
}

// lineAt returns the line of a byte offset.
func lineAt(text string, offset int) int {
	return 1 + strings.Count(text[:min(offset, len(text))], "\n")
}
