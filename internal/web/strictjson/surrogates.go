package strictjson

import (
	"bytes"
	"strconv"
	"unicode"
	"unicode/utf16"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const escapeBytes = len(`\u0000`)

// CheckSurrogates refuses JSON that escapes half of a surrogate pair. The decoder would put U+FFFD in its place, so a
// value would not be stored as it was sent, and two keys could become one.
func CheckSurrogates(body []byte) *pb.Refusal {
	for {
		at := bytes.IndexByte(body, '\\')
		if at < 0 {
			return nil
		}
		body = body[at:]
		switch first := leadingEscape(body); {
		case !utf16.IsSurrogate(first):
			body = body[min(2, len(body)):]
		case utf16.DecodeRune(first, leadingEscape(body[escapeBytes:])) == unicode.ReplacementChar:
			return refusal.Invalid("in the body, %s is half of a surrogate pair, and no character", body[:escapeBytes])
		default:
			body = body[2*escapeBytes:]
		}
	}
}

// leadingEscape returns the number of the \u escape that the text begins with, or else 0.
func leadingEscape(text []byte) rune {
	if len(text) < escapeBytes || !bytes.HasPrefix(text, []byte(`\u`)) {
		return 0
	}
	n, _ := strconv.ParseUint(string(text[2:escapeBytes]), 16, 16) // the decoder refuses a bad one
	return rune(n)
}
