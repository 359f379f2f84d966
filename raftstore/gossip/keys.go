package gossip

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/hashicorp/memberlist"

	"github.com/varroa-fleet/recorder/internal/auth/certs"
)

// maxKeys is small because each packet is tried with every key.
const maxKeys = 8

// Keys follows a file of keys, one on each line, in base64. The first encrypts, and all decrypt.
type Keys struct {
	path    string
	ring    *memberlist.Keyring
	logger  *slog.Logger
	current [][]byte
	problem string
}

// OpenKeys reads the file.
func OpenKeys(path string, logger *slog.Logger) (*Keys, error) {
	keys, err := readKeys(path)
	if err != nil {
		return nil, err
	}
	ring, err := memberlist.NewKeyring(keys, keys[0])
	return &Keys{path: path, ring: ring, logger: logger, current: keys}, err
}

// Reload takes up a change of the file, if it is sound. Only one goroutine may call it.
func (k *Keys) Reload() {
	keys, err := readKeys(k.path)
	if err != nil {
		if err.Error() != k.problem {
			k.problem = err.Error()
			k.logger.Warn("the gossip key file cannot be used; keeping the earlier keys", "error", err)
		}
		return
	}
	if k.problem = ""; slices.EqualFunc(keys, k.current, bytes.Equal) {
		return
	}
	// None of these can fail: the sizes have been checked, and the first key stays.
	for _, key := range keys {
		_ = k.ring.AddKey(key)
	}
	_ = k.ring.UseKey(keys[0])
	for _, old := range k.current {
		if !slices.ContainsFunc(keys, func(key []byte) bool { return bytes.Equal(key, old) }) {
			_ = k.ring.RemoveKey(old)
		}
	}
	k.current = keys
	k.logger.Info("reloaded the gossip keys", "keys", len(keys))
}

func readKeys(path string) ([][]byte, error) {
	text, err := certs.ReadText(path)
	if err != nil {
		return nil, fmt.Errorf("read the gossip keys: %w", err)
	}
	keys, err := parseKeys(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return keys, nil
}

func parseKeys(text string) (keys [][]byte, err error) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		// Only this size, so that a key that is half written never passes for a shorter one.
		key, err := base64.StdEncoding.DecodeString(line)
		if err != nil || len(key) != 32 {
			return nil, fmt.Errorf(`gossip key %d is not 32 bytes in base64; make one with "openssl rand -base64 32"`,
				len(keys)+1)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 || len(keys) > maxKeys {
		return nil, fmt.Errorf("it holds %d gossip keys, and must hold 1 to %d", len(keys), maxKeys)
	}
	return keys, nil
}

// join calls on one address. Memberlist logs a failure at the debug level, which is right for a node
// that is away, but would hide a wrong key. Only the text of its error tells them apart.
func (p *Pool) join(address string) {
	_, err := p.list.Join([]string{address})
	if err != nil && (strings.Contains(err.Error(), "could decrypt") || strings.Contains(err.Error(), "encryption is")) {
		p.keyWarnings.Do(func() {
			p.cfg.Logger.Warn("a node does not share this node's gossip key; compare their --gossip-key-file",
				"address", address)
		})
	}
}
