// Package backup reads and writes backup files. One is a line that names the format, the dump of
// the state compressed as an S2 stream, and the SHA-256 of both.
package backup

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/s2"
)

const (
	family = "varroa-backup/"
	header = family + "1\n"
)

// ErrDamaged marks a backup that is not as it was written.
var ErrDamaged = errors.New("the backup is cut short or altered")

// Write writes a backup of what dump writes.
func Write(w io.Writer, dump func(io.Writer) error) error {
	digest := sha256.New()
	summed := io.MultiWriter(w, digest)
	if _, err := io.WriteString(summed, header); err != nil {
		return err
	}
	compressor := s2.NewWriter(summed, s2.WriterConcurrency(1))
	if err := errors.Join(dump(compressor), compressor.Close()); err != nil {
		return err
	}
	_, err := w.Write(digest.Sum(nil))
	return err
}

// Open checks a whole backup against its checksum, and then returns a reader of its dump.
func Open(file io.ReaderAt, size int64) (io.Reader, error) {
	start := make([]byte, len(header))
	n, _ := file.ReadAt(start, 0)
	switch found := string(start[:n]); {
	case strings.HasPrefix(header, found):
	case strings.HasPrefix(found, family):
		return nil, fmt.Errorf("the backup begins with %q, a format that this varroad does not read; run a newer varroad", found)
	default:
		return nil, errors.New("this is not a recorder backup; give the file as `varroactl backup save` wrote it, unpacked")
	}
	body := size - sha256.Size
	if body < int64(len(header)) {
		return nil, ErrDamaged
	}
	digest, want := sha256.New(), make([]byte, sha256.Size)
	if _, err := io.Copy(digest, io.NewSectionReader(file, 0, body)); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(io.NewSectionReader(file, body, sha256.Size), want); err != nil {
		return nil, err
	}
	if !bytes.Equal(digest.Sum(nil), want) {
		return nil, fmt.Errorf("%w: it does not match its checksum", ErrDamaged)
	}
	return s2.NewReader(io.NewSectionReader(file, int64(len(header)), body-int64(len(header)))), nil
}
