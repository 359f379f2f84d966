package gossip

import (
	"bytes"
	"encoding/base64"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func keyLine(letter string) string {
	return base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32))) + "\n"
}

func TestTheRingFollowsTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys")
	var keys *Keys
	for _, c := range []struct{ file, want string }{
		{keyLine("a"), "a"},
		{"\ufeff# in use\r\n" + keyLine("a") + "\r\n " + keyLine("b"), "ab"},
		{keyLine("b")[:32], "ab"},
		{"", "ab"},
		{keyLine("b") + keyLine("a") + keyLine("b"), "ba"},
		{keyLine("c"), "c"},
		{strings.Repeat(keyLine("d"), maxKeys+1), "c"},
	} {
		err := os.WriteFile(path, []byte(c.file), 0o600)
		if keys == nil && err == nil {
			keys, err = OpenKeys(path, slog.New(slog.DiscardHandler))
		}
		if err != nil {
			t.Fatal(err)
		}
		keys.Reload()
		got := ""
		for _, key := range keys.ring.GetKeys() {
			got += string(key[:1])
		}
		if got != c.want {
			t.Errorf("after %q the ring has %q, want %q", c.file, got, c.want)
		}
	}
}

func FuzzKeys(f *testing.F) {
	f.Add(keyLine("a") + "# b\n" + keyLine("c"))
	f.Add(keyLine("a")[:24])
	f.Fuzz(func(t *testing.T, text string) {
		keys, err := parseKeys(text)
		if err == nil && (len(keys) == 0 || len(keys) > maxKeys || len(bytes.Join(keys, nil)) != 32*len(keys)) {
			t.Errorf("got %q", keys)
		}
	})
}
