package mite

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/varroa-fleet/recorder/internal/durable"
	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
)

const maxToken = 4096

// tokenFile is read at each call, so that a new token needs no restart.
type tokenFile struct {
	path   string
	logger *slog.Logger

	mu      sync.Mutex
	last    string
	failing bool
}

func openToken(path string, logger *slog.Logger) (*tokenFile, error) {
	// Builds are told the path, and run in folders of their own.
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("--token-file: %w", err)
	}
	token, err := readToken(path)
	if errors.Is(err, fs.ErrNotExist) {
		token = rand.Text()
		err = writeToken(path, token)
	}
	if err != nil {
		return nil, fmt.Errorf("--token-file: %w", err)
	}
	return &tokenFile{path: path, logger: logger, last: token}, nil
}

// writeToken lets the group read, since Jenkins is another user of the same pod.
func writeToken(path, token string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	if err := durable.WriteFile(path, []byte(token+"\n")); err != nil {
		return err
	}
	return os.Chmod(path, 0o640)
}

func readToken(path string) (string, error) {
	text, err := plaintext.ReadFile(path, maxToken)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(text)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold one word of ASCII characters; delete it to get a fresh token", path)
	}
	return token, nil
}

// current returns the file's token or, while it has none, the last that it had.
func (t *tokenFile) current() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	token, err := readToken(t.path)
	if err == nil {
		t.last = token
	} else if !t.failing {
		t.logger.Warn("cannot read the token file; the last token stays valid", "error", err)
	}
	t.failing = err != nil
	return t.last
}
