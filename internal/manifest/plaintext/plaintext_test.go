package plaintext_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
)

func TestDecodeReadsWhatEditorsSave(t *testing.T) {
	for data, want := range map[string]string{
		"":                              "",
		"\ufeff":                        "",
		"é\r\nb\rc\n":                   "é\nb\nc\n",
		"\ufeffa":                       "a",
		"a\ufffd":                       "a\ufffd",
		"\xff\xfe\xe9\x00\r\x00\n\x00":  "é\n",
		"\xfe\xff\x00a\xd8\x3d\xdc\x1d": "a🐝",
	} {
		if got, err := plaintext.Decode([]byte(data)); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", data, got, err, want)
		}
	}
}

func TestDecodeRefusesOtherEncodings(t *testing.T) {
	for name, c := range map[string]struct {
		data string
		line int
	}{
		"Latin-1":                 {"a\r\ncaf\xe9", 2},
		"Latin-1 after a mark":    {"\ufeffcaf\xe9", 1},
		"UTF-16 without a mark":   {"a\x00b\x00", 1},
		"UTF-16 cut short":        {"\xff\xfea\x00\n\x00b", 2},
		"half a surrogate pair":   {"\xff\xfea\x00\x00\xd8b\x00", 1},
		"UTF-32 in little-endian": {"\xff\xfe\x00\x00a\x00\x00\x00", 1},
		"UTF-32 in big-endian":    {"\x00\x00\xfe\xff\x00\x00\x00a", 1},
	} {
		got, err := plaintext.Decode([]byte(c.data))
		if want := fmt.Sprintf("line %d is not UTF-8", c.line); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestReadFile(t *testing.T) {
	t.Chdir(t.TempDir())
	for content, want := range map[string]string{
		"\ufeffa": "a<nil>",
		"abcde":   "file is past the limit of 4 bytes",
		"\xe9":    "file: line 1 is not UTF-8 text; save it as UTF-8",
	} {
		if err := os.WriteFile("file", []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(plaintext.ReadFile("file", 4)); got != want {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
	if _, err := plaintext.ReadFile("missing", 4); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}
