// Package overlay changes source files for one build only, by "go build -overlay". The suites plant bugs with it.
package overlay

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Edit replaces the one occurrence of Old in a file.
type Edit struct{ File, Old, New string }

// Files maps the paths that the compiler sees to their content.
type Files map[string]string

// Apply makes edits to the files under root, and reports one that no longer matches the source.
func (f Files) Apply(root string, edits []Edit) error {
	for _, edit := range edits {
		path := filepath.Join(root, edit.File)
		text, edited := f[path]
		if !edited {
			data, err := os.ReadFile(path)
			if err != nil {
				return fmt.Errorf("a file that the suite edits has gone: %w", err)
			}
			text = string(data)
		}
		if n := strings.Count(text, edit.Old); n != 1 {
			return fmt.Errorf("%s has %q %d times instead of once; bring the edit up to date", edit.File, edit.Old, n)
		}
		f[path] = strings.Replace(text, edit.Old, edit.New, 1)
	}
	return nil
}

// Write stores the files under dir, and returns the path to give to -overlay.
func (f Files) Write(dir string) (string, error) {
	index := struct{ Replace map[string]string }{map[string]string{}}
	for path, text := range f {
		index.Replace[path] = filepath.Join(dir, "overlay-"+strconv.Itoa(len(index.Replace))+".txt")
		if err := os.WriteFile(index.Replace[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	data, err := json.Marshal(index)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, data, 0o600)
}
