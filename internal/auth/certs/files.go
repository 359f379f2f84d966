// Package certs reads a program's certificate, key and CA bundle, follows changes to those files,
// and says what a certificate's bearer is. It starts no goroutine: the files are looked at again
// when they are used.
package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const maxFile = 1 << 20

// Files names a program's PEM files.
type Files struct {
	// Cert and Key may both be empty, for a client that has a token instead.
	Cert, Key string
	// CA is the bundle of trusted authorities. A client without one trusts the system's.
	CA string
	// Serves is set by a program that listens: the kind that its certificate must have. All three
	// files are then required, and the certificate must be one that the bundle trusts.
	Serves pb.IdentityKind
	// Logger hears of reloads. The default is slog's.
	Logger *slog.Logger
}

// FlagSet is the part of a set of flags that AddFlags needs.
type FlagSet interface {
	StringVar(value *string, name, initial, usage string)
}

// AddFlags adds --tls-cert, --tls-key and --tls-ca.
func (f *Files) AddFlags(flags FlagSet) {
	flags.StringVar(&f.Cert, "tls-cert", "", "the PEM `file` of this program's certificate")
	flags.StringVar(&f.Key, "tls-key", "", "the PEM `file` of the certificate's key")
	flags.StringVar(&f.CA, "tls-ca", "", "the PEM `file` of the certificate authorities to trust")
}

// Given reports whether any file is named.
func (f Files) Given() bool { return f.Cert != "" || f.Key != "" || f.CA != "" }

// Check reports a file that should be named and is not.
func (f Files) Check() error {
	switch {
	case f.serves() && (f.Cert == "" || f.Key == "" || f.CA == ""):
		return fmt.Errorf("a %s needs all of --tls-cert, --tls-key and --tls-ca", KindName(f.Serves))
	case (f.Cert == "") != (f.Key == ""):
		return errors.New("--tls-cert and --tls-key go together")
	}
	return nil
}

func (f Files) serves() bool { return f.Serves != pb.IdentityKind_IDENTITY_KIND_UNSPECIFIED }

// contents is what the three files held at one moment.
type contents struct{ cert, key, ca string }

func (f Files) read() (c contents, err error) {
	for _, file := range []struct {
		path string
		text *string
	}{{f.Cert, &c.cert}, {f.Key, &c.key}, {f.CA, &c.ca}} {
		if file.path != "" {
			if *file.text, err = ReadText(file.path); err != nil {
				return contents{}, err
			}
		}
	}
	return c, nil
}

// ReadText reads a small file of credentials as UTF-8, with each line trimmed.
func ReadText(path string) (string, error) {
	text, err := plaintext.ReadFile(path, maxFile)
	var trimmed strings.Builder
	for line := range strings.Lines(text) {
		trimmed.WriteString(strings.TrimSpace(line) + "\n")
	}
	return trimmed.String(), err
}

// material is a set of files that has been found sound.
type material struct {
	contents
	pair  *tls.Certificate // nil without a certificate
	roots *x509.CertPool   // nil for the system's
}

func (f Files) parse(c contents) (*material, error) {
	m := &material{contents: c}
	if f.CA != "" {
		var err error
		if m.roots, err = ParsePool(c.ca); err != nil {
			return nil, fmt.Errorf("%s: %w", f.CA, err)
		}
	}
	if f.Cert == "" {
		return m, nil
	}
	chain, err := ParseCertificates(c.cert)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Cert, err)
	}
	pair, err := tls.X509KeyPair([]byte(c.cert), []byte(c.key))
	if err != nil {
		return nil, fmt.Errorf("%s is not the key of %s: %w", f.Key, f.Cert, err)
	}
	pair.Leaf, m.pair = chain[0], &pair
	if f.serves() {
		if err := f.checkServing(chain, m.roots); err != nil {
			return nil, fmt.Errorf("%s cannot serve a %s that trusts %s: %w", f.Cert, KindName(f.Serves), f.CA, err)
		}
	}
	return m, nil
}

func (f Files) checkServing(chain []*x509.Certificate, roots *x509.CertPool) error {
	if err := RequireKind(chain[0], f.Serves); err != nil {
		return err
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		_, err := verify(chain, roots, usage, "")
		if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.IncompatibleUsage {
			return errors.New("it needs the usages of both server and client authentication")
		} else if err != nil {
			return err
		}
	}
	return nil
}

// ParsePool returns the authorities in a PEM bundle.
func ParsePool(text string) (*x509.CertPool, error) {
	authorities, err := ParseCertificates(text)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	for _, authority := range authorities {
		pool.AddCert(authority)
	}
	return pool, nil
}

// ParseCertificates returns the one or more certificates in PEM text. Unlike the standard library,
// it refuses a text of which only a part is sound, as that of a half-written file is.
func ParseCertificates(text string) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	blocks := 0
	block, rest := pem.Decode([]byte(text))
	for ; block != nil; block, rest = pem.Decode(rest) {
		if blocks++; block.Type == "CERTIFICATE" {
			certificate, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return nil, fmt.Errorf("certificate %d: %w", len(certificates)+1, err)
			}
			certificates = append(certificates, certificate)
		}
	}
	skipped := strings.Count(text, "-----BEGIN") != blocks
	cutShort := blocks > 0 && bytes.HasPrefix(rest, []byte("-"))
	switch {
	case skipped, cutShort:
		return nil, errors.New("a PEM block is cut short or damaged, or has something before its -----BEGIN")
	case len(certificates) == 0:
		return nil, errors.New("it holds no PEM certificate")
	}
	return certificates, nil
}

// verify checks a presented chain, and returns when it ceases to be good. host may be empty.
func verify(chain []*x509.Certificate, roots *x509.CertPool, usage x509.ExtKeyUsage, host string) (until time.Time, err error) {
	if len(chain) == 0 {
		return time.Time{}, errors.New("no certificate was presented")
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}, DNSName: host}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	paths, err := chain[0].Verify(options)
	return Expiry(paths), err
}

// Expiry returns when the last of a certificate's verified chains ceases to be good.
func Expiry(chains [][]*x509.Certificate) (latest time.Time) {
	for _, chain := range chains {
		soonest := slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		if soonest.NotAfter.After(latest) {
			latest = soonest.NotAfter
		}
	}
	return latest
}
