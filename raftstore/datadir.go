package raftstore

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"

	"github.com/hashicorp/raft"

	"github.com/varroa-fleet/recorder/internal/durable"
)

// The files of a data directory.
const (
	identityFile = "node.json"
	raftFile     = "raft.db"
	walDir       = "wal"
	stateFile    = "state.db"
	snapshotDir  = "snapshots"
)

// dirFormat is the version of the directory's layout and of node.json.
const dirFormat = 1

// LogKind names an implementation of the Raft log.
type LogKind string

// The kinds of log.
const (
	LogBolt LogKind = "bolt"
	LogWAL  LogKind = "wal"
)

// NodeID is a node's Raft id: its name, "@", and the incarnation that its data directory drew
// when it was made. A wiped node has forgotten its votes and its log, and with a new id Raft
// cannot mistake it for the node that made those promises.
type NodeID string

// Name returns the name that the operator gave the node.
func (id NodeID) Name() string { name, _, _ := strings.Cut(string(id), "@"); return name }

// Incarnation returns the part that tells the lives of one name apart.
func (id NodeID) Incarnation() string { _, life, _ := strings.Cut(string(id), "@"); return life }

// server uses the id as the address too. Real addresses change, and are looked up at each dial.
func (id NodeID) server() raft.Server {
	return raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(id), Address: raft.ServerAddress(id)}
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

func newNodeID(name string) (NodeID, error) {
	if !validName.MatchString(name) {
		return "", fmt.Errorf("the node id %q must be 1 to 63 letters, digits, dots, dashes or underscores, and begin with a letter or digit", name)
	}
	return NodeID(name + "@" + randomHex(5)), nil
}

func randomHex(bytes int) string {
	data := make([]byte, bytes)
	_, _ = rand.Read(data) // never fails
	return hex.EncodeToString(data)
}

// identity is the content of node.json.
type identity struct {
	Format   int      `json:"format"`
	ID       NodeID   `json:"id"`
	Log      LogKind  `json:"logStore"`
	Boot     uint64   `json:"boot"`
	Cluster  string   `json:"cluster,omitempty"`
	Founders []string `json:"founders,omitempty"`
}

// dataDir is a data directory that this process has to itself.
type dataDir struct {
	root string
	lock *os.File

	mu       sync.Mutex
	identity identity
}

func lockDataDir(root string) (*dataDir, error) {
	if err := durable.MkdirAll(root); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	lock, err := os.Open(root)
	if err != nil {
		return nil, fmt.Errorf("open the data directory: %w", err)
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("the data directory %s is in use by another varroad; stop that one first (%w)", root, err), lock.Close())
	}
	return &dataDir{root: root, lock: lock}, nil
}

func (d *dataDir) close() error { return d.lock.Close() }

func (d *dataDir) path(name string) string { return filepath.Join(d.root, name) }

func (d *dataDir) has(name string) bool {
	_, err := os.Stat(d.path(name))
	return err == nil
}

// load reads node.json, and reports false if the directory is new.
func (d *dataDir) load() (found bool, err error) {
	data, err := os.ReadFile(d.path(identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		if d.has(stateFile) || d.has(snapshotDir) {
			return false, d.incomplete(identityFile + " is missing")
		}
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := json.Unmarshal(data, &d.identity); err != nil || d.identity.ID == "" {
		return false, d.incomplete(identityFile + " is unreadable")
	}
	switch {
	case d.identity.Format != dirFormat:
		return false, fmt.Errorf("%s has format %d, and this varroad reads format %d; run a newer varroad", d.root, d.identity.Format, dirFormat)
	case d.identity.Log != LogBolt && d.identity.Log != LogWAL:
		return false, d.incomplete(fmt.Sprintf("%s names the log store %q, which this varroad does not know", identityFile, d.identity.Log))
	case d.identity.Log == LogWAL && !d.has(walDir):
		return false, d.incomplete(walDir + " is missing")
	}
	// bbolt would take a missing or empty file for a new one, and the node would vote again.
	if info, err := os.Stat(d.path(raftFile)); err != nil || info.Size() == 0 {
		return false, d.incomplete(raftFile + " is missing")
	}
	return true, nil
}

func (d *dataDir) incomplete(problem string) error {
	return fmt.Errorf("the data directory %s cannot be used: %s. If the other nodes have a quorum, move the directory's content away and start again; the node then gets its data from them", d.root, problem)
}

// adopt checks the directory against the node's flags, or prepares an identity for a new one.
// Nothing is written until update.
func (d *dataDir) adopt(name string, kind LogKind) error {
	found, err := d.load()
	switch {
	case err != nil:
		return err
	case !found:
		d.identity, err = newIdentity(name, kind)
		return err
	case d.identity.ID.Name() != name:
		return fmt.Errorf("the data directory %s belongs to node %s, not %s", d.root, d.identity.ID.Name(), name)
	case kind != "" && kind != d.identity.Log:
		return fmt.Errorf("the data directory %s has a %s log, and --log-store says %s. To switch, stop this one node, move the directory's content away and start it again; it then gets its data from the others", d.root, d.identity.Log, kind)
	}
	return nil
}

func newIdentity(name string, kind LogKind) (identity, error) {
	if kind == "" {
		kind = LogBolt
	}
	if kind != LogBolt && kind != LogWAL {
		return identity{}, fmt.Errorf("the log store %q is not one of %s, %s", kind, LogBolt, LogWAL)
	}
	id, err := newNodeID(name)
	return identity{Format: dirFormat, ID: id, Log: kind}, err
}

func (d *dataDir) current() identity {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity
}

// update changes the identity, on disk first.
func (d *dataDir) update(change func(*identity)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := d.identity
	change(&next)
	data, err := json.MarshalIndent(next, "", "  ")
	if err == nil {
		err = durable.WriteFile(d.path(identityFile), append(data, '\n'))
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", identityFile, err)
	}
	d.identity = next
	return nil
}
