//go:build groovy

package jenkins_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// spy stands between the library and the mite.
type spy struct {
	t  *testing.T
	mu sync.Mutex
	// seen has, by path, each request's body and its header Varroa-Waiting.
	seen map[string][]string
}

// spy watches the calls of the builds to come. It hides the paths that end in one of unknown, as an older mite would.
func (c *cell) spy(unknown ...string) *spy {
	s := &spy{t: c.t, seen: map[string][]string{}}
	mite := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: c.Mite.Config.Listen})
	mite.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		waiting, _ := url.PathUnescape(r.Header.Get("Varroa-Waiting"))
		s.mu.Lock()
		s.seen[r.URL.Path] = append(s.seen[r.URL.Path], fmt.Sprintf("%s waiting=%s.", body, waiting))
		s.mu.Unlock()
		if slices.ContainsFunc(unknown, func(end string) bool { return strings.HasSuffix(r.URL.Path, end) }) {
			r.URL.Path = "/v0" + r.URL.Path
		}
		mite.ServeHTTP(w, r)
	}))
	c.t.Cleanup(server.Close)
	c.next.Controller["VARROA_MITE_URL"] = server.URL
	return s
}

func (s *spy) to(path string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen[path])
}

// await waits for a request to a path that has some text.
func (s *spy) await(path, text string) {
	s.t.Helper()
	cluster.Eventually(s.t, func() error {
		seen := s.to(path)
		if !slices.ContainsFunc(seen, func(request string) bool { return strings.Contains(request, text) }) {
			return fmt.Errorf("no request to %s has %s: %q", path, text, seen[max(len(seen)-1, 0):])
		}
		return nil
	})
}
