package strictjson

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzSurrogates(f *testing.F) {
	for _, text := range []string{`\ud83d\uDE00`, `\ud83d`, `\ude00\ud83d`, `\\ud83d`, `\ud83d\n`, `\u00e9\`, `\ud8`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		quoted := []byte(`"` + text + `"`)
		refused := CheckSurrogates(quoted) != nil
		var decoded string
		sentAsSuch := strings.ContainsRune(text, utf8.RuneError) || strings.Contains(strings.ToLower(text), `\ufffd`)
		if json.Unmarshal(quoted, &decoded) != nil || sentAsSuch {
			return
		}
		if altered := strings.ContainsRune(decoded, utf8.RuneError); refused != altered {
			t.Errorf("%s decodes as %q, and was refused: %t", quoted, decoded, refused)
		}
	})
}
