package manifest

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// decodeText returns a file's content as UTF-8, with plain line ends and no byte-order marks.
func decodeText(data []byte) (string, *flaw) {
	if wide, name := wideEncoding(data); wide != nil {
		// The decoder replaces what is broken and says nothing, which shows on the way back.
		decoded, decodeErr := wide.NewDecoder().Bytes(data)
		again, encodeErr := wide.NewEncoder().Bytes(decoded)
		if decodeErr != nil || encodeErr != nil || !bytes.Equal(again, data) {
			return "", flawAt(0, "it starts as %s, but is cut short, mixed with another encoding or not text; save it as UTF-8", name)
		}
		data = decoded
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	// Files that were joined have a mark where each of them began.
	text = strings.ReplaceAll(strings.TrimLeft(text, "\ufeff"), "\n\ufeff", "\n")
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd") {
			return "", flawAt(lineAt(text, i), "the byte 0x%02X is not UTF-8; save the file as UTF-8", text[i])
		}
	}
	return text, nil
}

// wideEncoding recognises UTF-16 and UTF-32 by their mark, or else by the zero bytes of the first
// character, which in a manifest is ASCII. It returns nil for anything else.
func wideEncoding(data []byte) (wide encoding.Encoding, name string) {
	has := func(offset int, s string) bool {
		return len(data) >= offset && bytes.HasPrefix(data[offset:], []byte(s))
	}
	switch {
	case has(0, "\x00\x00\xfe\xff"), has(0, "\x00\x00\x00"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), "UTF-32"
	case has(0, "\xff\xfe\x00\x00"), has(1, "\x00\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), "UTF-32"
	case has(0, "\xfe\xff"), has(0, "\x00"):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "UTF-16"
	case has(0, "\xff\xfe"), has(1, "\x00"):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "UTF-16"
	}
	return nil, ""
}

// lineAt returns the line of a byte offset.
func lineAt(text string, offset int) int {
	return 1 + strings.Count(text[:min(offset, len(text))], "\n")
}
