package fence

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/varroa-fleet/recorder/internal/durable"
	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
)

// maxFileSize leaves room for any blank space that an editor puts around a token.
const maxFileSize = 4096

// resolve follows links, so that all names of a file lead to the same locks, and an update replaces
// the file and not a link to it.
func resolve(path string) (string, error) {
	dir, name := filepath.Split(path)
	if name == "" {
		return "", fmt.Errorf("%q names no file", path)
	}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		// The directory is not created: it may be a volume that is not mounted, and has a token.
		if dir, err = filepath.EvalSymlinks(dir + "."); err != nil {
			return "", fmt.Errorf("the directory of %s must exist: %w", path, err)
		}
		return filepath.Join(dir, name), nil
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", fmt.Errorf("find the fence file %s: %w", path, err)
	}
	info, err := os.Stat(target)
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file, so it cannot keep a token", path)
	}
	return target, err
}

// load returns the highest token, which is 0 only if the file says so or does not exist.
func load(path string) (uint64, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return 0, err
	}
	token, ok := parse(content)
	if !ok {
		return 0, fmt.Errorf("%w: %s must hold one whole number in plain digits, and has %.40q; "+
			"write the highest token that the resource has seen into it", ErrDamaged, path, content)
	}
	return token, nil
}

// parse reads one decimal number, as any editor or shell may have saved it.
func parse(content []byte) (token uint64, ok bool) {
	if len(content) > maxFileSize {
		return 0, false
	}
	text, err := plaintext.Decode(content)
	if err != nil {
		return 0, false
	}
	token, err = strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	return token, err == nil
}

func store(path string, token uint64) error { return replace(path, path, fmt.Sprintln(token)) }

// replace writes target, a file of the fence at path, so that a crash leaves the old content or the new. It gets the
// permissions of the token's file, since several users may share a fence.
func replace(path, target, content string) error {
	temporary := path + ".tmp"
	if err := os.Remove(temporary); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	if old, missing := os.Stat(path); err == nil && missing == nil {
		err = file.Chmod(old.Mode().Perm())
	}
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return durable.Rename(temporary, target)
}
