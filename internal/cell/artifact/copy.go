// Package artifact moves the files of runs between a disk and the blob tier, through signed URLs.
// It holds no credentials, and never has more than a buffer of a file in memory.
package artifact

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

var (
	// ErrTarget means that the target is outside its folder, or cannot be made there.
	ErrTarget = errors.New("bad target")
	// ErrChanged means that the blob tier's file is not the one that the run recorded.
	ErrChanged = errors.New("the stored file is not the one that was recorded")
)

// RefusedError is a copy that the blob tier has refused.
type RefusedError struct {
	Refusal *pb.Refusal
	status  *StatusError
}

func (e *RefusedError) Error() string { return refusal.Name(e.Refusal.Code) + ": " + e.Refusal.Message }

func (e *RefusedError) Unwrap() error { return e.status }

// Copy downloads an artifact to target within dir, and returns the file's path, dir included. An
// empty target means the artifact's own path, and a folder takes the artifact under its last name.
// The file appears whole and verified, or not at all. No link can lead it out of dir.
func Copy(ctx context.Context, url string, a *pb.Artifact, dir, target string) (string, error) {
	if r := limits.CheckArtifacts(a); r != nil {
		return "", errors.New(r.Message)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrTarget, err)
	}
	defer func() { _ = root.Close() }()
	name, err := place(root, a.Path, target)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrTarget, err)
	}
	partial := filepath.Join(filepath.Dir(name), ".varroa-"+rand.Text())
	file, err := root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrTarget, err)
	}
	if err = download(ctx, url, a, file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = root.Rename(partial, name)
	}
	if err != nil {
		_ = root.Remove(partial)
		if status, ok := errors.AsType[*StatusError](err); ok {
			return "", &RefusedError{status.refusal(a.Path), status}
		}
		return "", fmt.Errorf("copy %s: %w", a.Path, err)
	}
	return filepath.Join(dir, name), nil
}

// place returns the file's name within root, and makes its folder.
func place(root *os.Root, artifactPath, target string) (string, error) {
	name := cmp.Or(target, artifactPath)
	if filepath.IsAbs(name) {
		base, err := filepath.Abs(root.Name())
		if err != nil {
			return "", err
		}
		if name, err = filepath.Rel(base, name); err != nil {
			return "", err
		}
	}
	if !filepath.IsLocal(name) {
		return "", fmt.Errorf("%q lies outside %s", target, root.Name())
	}
	if info, err := root.Stat(name); strings.HasSuffix(target, "/") || err == nil && info.IsDir() {
		name = filepath.Join(name, path.Base(artifactPath))
	}
	name = filepath.Clean(name)
	return name, root.MkdirAll(filepath.Dir(name), 0o777)
}

func download(ctx context.Context, url string, a *pb.Artifact, to io.Writer) error {
	t := begin(ctx)
	defer t.end()
	response, err := t.send(http.MethodGet, url, nil, http.NoBody, 0)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	// One byte past the size is enough to know that the file has grown.
	content := io.LimitReader(watched{response.Body, t.stalled}, int64(a.Size)+1)
	got, err := Describe(a.Path, io.TeeReader(content, to))
	switch {
	case err != nil:
		return t.explain(err)
	case got.Size != a.Size:
		return fmt.Errorf("%w: it does not have %d bytes", ErrChanged, a.Size)
	case got.Sha256 != a.Sha256:
		return fmt.Errorf("%w: its SHA-256 is %s, not %s", ErrChanged, got.Sha256, a.Sha256)
	}
	return nil
}

// Describe reads content to its end, and returns the record of it.
func Describe(path string, content io.Reader) (*pb.Artifact, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, io.LimitReader(content, limits.ArtifactBytes+1))
	if err != nil {
		return nil, err
	}
	return &pb.Artifact{Path: path, Size: uint64(size), Sha256: hex.EncodeToString(hash.Sum(nil))}, nil
}
