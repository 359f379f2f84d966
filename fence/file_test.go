package fence

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

func TestFileThatAPersonWroteReadsRight(t *testing.T) {
	for _, content := range []string{
		"42", "42\n", "42\r\n", "42\r", "\ufeff42\r\n", "\n 42\t\n\n", "042", "42\u00a0",
		"\xff\xfe4\x002\x00\r\x00\n\x00", "\xfe\xff\x004\x002",
	} {
		path := newPath(t)
		check(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := Enter(t.Context(), path, 41)
		wantStale(t, err, 41, 42)
	}
}

func TestDamagedFileIsRefusedAndKept(t *testing.T) {
	for _, content := range []string{
		"", "\n", "\ufeff", "\x00\x00\x00", "42\x00", "4 2", "42\n43\n", "-1", "+1", "0x10", "1_000", "1,000", "1.7e15", "\x1b[2J",
		"18446744073709551616", "\xff\xfe4\x002", "4" + strings.Repeat(" ", maxFileSize) + "2",
	} {
		path := newPath(t)
		check(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := Enter(t.Context(), path, 100)
		if kept, _ := os.ReadFile(path); !errors.Is(err, ErrDamaged) || string(kept) != content || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%q gave %v, and became %q", content, err, kept)
		}
	}
}

func TestWhatCannotKeepATokenIsRefused(t *testing.T) {
	dir := t.TempDir()
	check(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	check(t, os.Symlink("unmounted/fence", filepath.Join(dir, "dangling")))
	check(t, os.Mkdir(filepath.Join(dir, "directory"), 0o700))
	for _, name := range []string{"", "pipe", "dangling", "directory", "unmounted/fence"} {
		if _, err := Enter(t.Context(), dir+"/"+name, 1); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
	if _, err := Enter(t.Context(), dir+"/fence", 0); err == nil {
		t.Error("token 0 was accepted")
	}
	if files, _ := os.ReadDir(dir); len(files) != 3 {
		t.Errorf("the refusals left files behind: %v", files)
	}
}

func TestUpdateKeepsLinksAndPermissionsAndIgnoresACrashedOne(t *testing.T) {
	path := newPath(t)
	check(t, os.WriteFile(path, []byte("1\n"), 0o600))
	check(t, os.Chmod(path, 0o660))
	check(t, os.WriteFile(path+".tmp", []byte("99"), 0o400))
	check(t, os.Symlink(path, path+"-link"))
	enter(t, path+"-link", 2)
	info, err := os.Stat(path)
	check(t, err)
	if content, _ := os.ReadFile(path); string(content) != "2\n" || info.Mode() != 0o660 {
		t.Errorf("the file has %q and mode %v", content, info.Mode())
	}
	wantBusy(t, path, 3)
}

// A token is read only from text that has exactly its digits, in one run.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"", "42\r\n", "\ufeff007", "\xff\xfe4\x002\x00", "\xfe\xff\x004", "\xff\xfe1\x00\x000", "1 2", "18446744073709551615"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		token, ok := parse(content)
		if !ok {
			return
		}
		// Half of a UTF-16 character can look like a digit: U+3000, a space, is the bytes 00 and "0".
		text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
		check(t, err)
		runs := strings.FieldsFunc(string(text), func(r rune) bool { return r < '0' || r > '9' })
		digits := strconv.FormatUint(token, 10)
		if len(runs) != 1 || strings.TrimLeft(runs[0], "0") != strings.TrimLeft(digits, "0") {
			t.Errorf("%q was read as %d", content, token)
		}
		if again, ok := parse([]byte(digits + "\n")); !ok || again != token {
			t.Errorf("%d was read back as %d, %t", token, again, ok)
		}
	})
}
