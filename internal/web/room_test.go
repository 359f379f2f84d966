package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/varroa-fleet/recorder/client"
)

func TestOneCallerCannotGetAnotherRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{Config: Config{Client: new(client.Client)}, room: newRoom()}
		finish := make(chan struct{})
		defer close(finish)
		handler := s.authenticated(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-finish }))
		admitted := func(host, method, path string) bool {
			req := httptest.NewRequest(method, apiRoot+path, strings.NewReader(strings.Repeat(" ", largeManifest+1)))
			req.RemoteAddr = host + ":1"
			refused := make(chan bool, 1)
			go func() { handler.ServeHTTP(httptest.NewRecorder(), req); refused <- true }()
			synctest.Wait()
			return len(refused) == 0
		}
		for _, pool := range []struct {
			method, path string
			size         int
		}{
			{"GET", "/locks/events?after=0&wait=30", maxLongPolls}, {"POST", "/holds", maxAcquires},
			{"PUT", "/roles/a", maxLargeManifests}, {"POST", "/holds/release", maxCalls},
		} {
			got := 0
			for got <= pool.size && admitted("127.0.0.1", pool.method, pool.path) {
				got++
			}
			if other := admitted("127.0.0.2", pool.method, pool.path); got != pool.size*3/4 || !other {
				t.Errorf("%s: one caller got %d of %d; another was admitted: %t", pool.path, got, pool.size, other)
			}
		}
	})
}
