package artifact

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

var app = &pb.Artifact{Path: "dist/app.gz", Size: 3, Sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + "/?signature=secret"
}

func text(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip") // which must not be undone
		_, _ = io.WriteString(w, body)
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestTargets(t *testing.T) {
	url, dir := serve(t, text("abc")), t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "folder"), 0o700))
	for target, want := range map[string]string{
		"": "dist/app.gz", "a/b/c": "a/b/c", "new/": "new/app.gz", "folder": "folder/app.gz", ".": "app.gz", "x/../y": "y", dir + "/whole": "whole",
	} {
		path, err := Copy(t.Context(), url, app, dir, target)
		if content, _ := os.ReadFile(path); err != nil || path != filepath.Join(dir, want) || string(content) != "abc" {
			t.Errorf("the target %q gives %s with %q, %v", target, path, content, err)
		}
	}
}

func TestACopyStaysInItsFolder(t *testing.T) {
	url, base := serve(t, text("abc")), t.TempDir()
	dir, outside := filepath.Join(base, "dir"), filepath.Join(base, "outside")
	must(t, os.Mkdir(dir, 0o700), os.Mkdir(outside, 0o700), os.Symlink(outside, dir+"/absolute"), os.Symlink("../outside", dir+"/dist"), os.Symlink(outside+"/file", dir+"/file"))
	for _, target := range []string{"../outside/x", "a/../../outside/x", outside + "/x", "absolute/x", "absolute/", "dist/new/x", ""} {
		if _, err := Copy(t.Context(), url, app, dir, target); !errors.Is(err, ErrTarget) {
			t.Errorf("the target %q gives %v", target, err)
		}
	}
	if _, err := Copy(t.Context(), url, &pb.Artifact{Path: "../outside/x", Size: 3, Sha256: app.Sha256}, dir, ""); err == nil {
		t.Error("an artifact's path led out")
	}
	// A link in the file's own place is replaced, not followed.
	_, err := Copy(t.Context(), url, app, dir, "file")
	if escaped, _ := os.ReadDir(outside); err != nil || len(escaped) > 0 {
		t.Fatalf("outside there is %v, and the last copy gave %v", escaped, err)
	}
}

func TestAFailedCopyChangesNothing(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"its SHA-256 is":        text("abd"),
		"does not have 3 bytes": text(strings.Repeat("abc", 1000)),
		"not the one":           text("ab"),
		"unexpected EOF":        func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Content-Length", "3"); text("a")(w, r) },
		"EOF":                   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"302 Found":             func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", http.StatusFound) },
		"403 Forbidden (AccessDenied: Request has expired)": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "<Error><Code>AccessDenied</Code><Message>Request has expired</Message></Error>", http.StatusForbidden)
		},
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(dir+"/app", []byte("old"), 0o600))
		_, err := Copy(t.Context(), serve(t, handler), app, dir, "app")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, and not %s", err, want)
		}
		content, _ := os.ReadFile(dir + "/app")
		if left, _ := os.ReadDir(dir); len(left) != 1 || string(content) != "old" {
			t.Errorf("%s left %v, with %q", want, left, content)
		}
	}
}
