package certs_test

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newAuthority(t testing.TB) *pki.Authority {
	authority, err := pki.NewAuthority(pki.AuthorityLife)
	must(t, err)
	return authority
}

func issue(t testing.TB, by *pki.Authority, kind pb.IdentityKind, life time.Duration) pki.Pair {
	pair, err := by.Issue(pki.Request{Kind: kind, Name: "n1", Life: life})
	must(t, err)
	return pair
}

// mount changes the files as a kubelet does: it points one link at a new directory.
func mount(t *testing.T, dir string, cert, key, ca []byte) certs.Files {
	version := t.TempDir()
	for name, data := range map[string][]byte{"tls.crt": cert, "tls.key": key, "ca.crt": ca} {
		must(t, os.WriteFile(filepath.Join(version, name), data, 0o600))
		must(t, os.Chtimes(filepath.Join(version, name), time.Unix(1, 0), time.Unix(1, 0)))
		_ = os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)) // there from the first time
	}
	must(t, os.Symlink(version, filepath.Join(dir, "..next")))
	must(t, os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data")))
	return certs.Files{Cert: filepath.Join(dir, "tls.crt"), Key: filepath.Join(dir, "tls.key"), CA: filepath.Join(dir, "ca.crt")}
}

func TestOnlySoundFilesAreTakenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, ca, other := t.TempDir(), newAuthority(t), newAuthority(t)
		first, second := issue(t, ca, certs.Node, 100*time.Hour), issue(t, ca, certs.Node, 200*time.Hour)
		expired, user, foreign := issue(t, ca, certs.Node, -time.Hour), issue(t, ca, certs.User, 0), issue(t, other, certs.Node, 0)
		var log bytes.Buffer
		files := mount(t, dir, first.Cert, first.Key, ca.Cert)
		files.Serves, files.Logger = certs.Node, slog.New(slog.NewTextHandler(&log, nil))
		source, err := files.Open()
		must(t, err)
		for _, c := range []struct {
			cert, key, ca []byte
			warning       string
		}{
			{second.Cert, first.Key, ca.Cert, "is not the key of"},
			{second.Cert[:200], second.Key, ca.Cert, "tls.crt: a PEM block is cut short"},
			{second.Cert, nil, ca.Cert, "failed to find any PEM data"},
			{second.Cert, second.Key, nil, "ca.crt: it holds no PEM"},
			{second.Cert, second.Key, slices.Concat(ca.Cert, other.Cert[:4]), "ca.crt: a PEM block is cut short"},
			{expired.Cert, expired.Key, ca.Cert, "has expired"},
			{user.Cert, user.Key, ca.Cert, "not of a node"},
			{foreign.Cert, foreign.Key, ca.Cert, "unknown authority"},
		} {
			log.Reset()
			mount(t, dir, c.cert, c.key, c.ca)
			for range 3 {
				if time.Sleep(time.Second); !source.Expiry().Equal(first.Expires) {
					t.Fatalf("the files were taken up despite %q", c.warning)
				}
			}
			if strings.Count(log.String(), "level=WARN") != 1 || !strings.Contains(log.String(), c.warning) {
				t.Errorf("want one warning with %q, got:\n%s", c.warning, &log)
			}
		}
		mount(t, dir, second.Cert, second.Key, ca.Cert)
		if time.Sleep(certs.ReloadInterval); !source.Expiry().Equal(second.Expires) {
			t.Error("sound files were not taken up")
		}
		time.Sleep(190 * time.Hour)
		if source.Reload(); !strings.Contains(log.String(), "near its end") {
			t.Errorf("no warning of the coming expiry:\n%s", &log)
		}
	})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	ca := newAuthority(t)
	pair := issue(t, ca, certs.Node, 0)
	for name, save := range map[string]func([]byte) []byte{
		"BOM":      func(b []byte) []byte { return append([]byte("\ufeff"), b...) },
		"CRLF":     func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("\n"), []byte("\r\n")) },
		"indented": func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("\n"), []byte(" \n  ")) },
		"titled":   func(b []byte) []byte { return append([]byte("subject=CN=n1\n\n"), bytes.TrimSpace(b)...) },
		"UTF-16": func(b []byte) []byte {
			wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(b)
			return wide
		},
	} {
		files := mount(t, t.TempDir(), save(pair.Cert), save(pair.Key), save(ca.Cert))
		files.Serves = certs.Node
		if _, err := files.Open(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestIdentity(t *testing.T) {
	for uris, want := range map[string]string{
		"varroa://user/a%2Fb%20c":             "user a/b c [g]",
		"varroa://cell/team/c1":               "cell team/c1 []",
		"spiffe://example/x varroa://node/n1": "node n1 []",
		"":                                    "has 0",
		"varroa://node/n1 varroa://user/a":    "has 2",
		"varroa://admin/a":                    "is not varroa://KIND/NAME",
		"varroa://node:1/a":                   "is not varroa://KIND/NAME",
		"varroa://user@node/a":                "is not varroa://KIND/NAME",
		"varroa://node/a?b":                   "is not varroa://KIND/NAME",
		"varroa://node/":                      "empty",
		"varroa://user/a%0Ab":                 "control character",
	} {
		certificate := &x509.Certificate{Subject: pkix.Name{CommonName: "admin", Organization: []string{"g"}}}
		for uri := range strings.FieldsSeq(uris) {
			parsed, err := url.Parse(uri)
			must(t, err)
			certificate.URIs = append(certificate.URIs, parsed)
		}
		who, err := certs.Identity(certificate)
		got := certs.KindName(who.GetKind()) + " " + who.GetName() + " [" + strings.Join(who.GetGroups(), ",") + "]"
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", uris, got, want)
		}
	}
}

// FuzzNames requires that what is issued reads back as it was asked for.
func FuzzNames(f *testing.F) {
	ca := newAuthority(f)
	for _, name := range []string{"alice@example.com", "ns/cell", "a?b#c%2F", "../node/n1", "/", "Zoë 雪", "", "a\x00"} {
		f.Add(name, "devs, "+name)
	}
	f.Fuzz(func(t *testing.T, name, group string) {
		request := pki.Request{Kind: certs.User, Name: name, Groups: []string{group}}
		if request.Check() != nil {
			return
		}
		pair, err := ca.Issue(request)
		must(t, err)
		chain, err := certs.ParseCertificates(string(pair.Cert))
		must(t, err)
		who, err := certs.Identity(chain[0])
		must(t, err)
		if who.Kind != certs.User || who.Name != name || !slices.Equal(who.Groups, request.Groups) {
			t.Errorf("got %v", who)
		}
	})
}
