package jenkinsapi

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi/testjenkins"
)

func open(t *testing.T, address, user, tokenFile string) *Client {
	c, err := New(address, user, tokenFile)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestBadAddresses(t *testing.T) {
	for _, address := range []string{"localhost:8080", "ftp://host", "http://", "http://user:secret@host", "http://host/?a=b"} {
		if _, err := New(address, "", ""); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gives %v", address, err)
		}
	}
}

func TestTheTokenIsReadAtEachCall(t *testing.T) {
	ci := testjenkins.Start(t)
	c := open(t, ci.URL+"/", ci.User, ci.TokenFile)
	token, _ := os.ReadFile(ci.TokenFile)
	for _, step := range []struct {
		content string
		status  int
	}{{"stale", http.StatusUnauthorized}, {"\ufeff" + string(token), 0}} {
		if err := os.WriteFile(ci.TokenFile, []byte(step.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := c.Reload(t.Context()); Status(err) != step.status || (err == nil) != (step.status == 0) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestAFailedReloadIsAnError(t *testing.T) {
	for status, want := range map[int]string{http.StatusOK: "an error page", http.StatusForbidden: "Overall/Manage"} {
		routes := http.NewServeMux()
		routes.HandleFunc("POST /configuration-as-code/reload", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Jenkins", "2")
			w.Header().Set("Content-Type", "text/html;charset=utf-8")
			w.WriteHeader(status)
		})
		server := httptest.NewServer(routes)
		t.Cleanup(server.Close)
		if err := open(t, server.URL, "", "").Reload(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%d gives %v", status, err)
		}
	}
}

func TestEqualItemsMerge(t *testing.T) {
	ci := testjenkins.Start(t)
	ci.AddJob("a/b", "version")
	c := open(t, ci.URL, ci.User, ci.TokenFile)
	job, err := c.Job(t.Context(), "a/b")
	first, err1 := c.Enqueue(t.Context(), "a/b", job, nil)
	second, err2 := c.Enqueue(t.Context(), "a/b", job, nil)
	if err := errors.Join(err, err1, err2); err != nil || first != 1 || second != 1 || ci.Merges() != 1 {
		t.Fatalf("got the items %d and %d, %v", first, second, err)
	}
}

func TestOnlyAWriteThatSurelyDidNothingIsNotSent(t *testing.T) {
	for name, c := range map[string]struct {
		answer  http.HandlerFunc
		notSent bool
	}{
		"Jenkins is starting": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Jenkins", "2")
			w.WriteHeader(http.StatusServiceUnavailable)
		}, true},
		"a proxy's 503":  {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }, false},
		"no answer":      {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, false},
		"no item's name": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) }, false},
	} {
		mux := http.NewServeMux() // with crumbs off
		mux.Handle("POST /job/j/build", c.answer)
		server := httptest.NewServer(mux)
		if _, err := open(t, server.URL, "", "").Enqueue(t.Context(), "j", Job{}, nil); err == nil || errors.Is(err, ErrNotSent) != c.notSent {
			t.Errorf("%s gives %v", name, err)
		}
		server.Close()
	}
}

func TestAnEndlessAnswerIsCutOff(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for _, err := io.WriteString(w, `{"a":"`); err == nil; {
			_, err = io.WriteString(w, strings.Repeat("x", 1<<20))
		}
	}))
	defer server.Close()
	_, err := open(t, server.URL, "", "").Job(t.Context(), "j")
	if _, cut := errors.AsType[*http.MaxBytesError](err); !cut {
		t.Fatalf("got %v", err)
	}
}

func TestBuildsComeWithoutTheRestOfTheHistory(t *testing.T) {
	ci := testjenkins.Start(t)
	ci.AddJob("j")
	for range 200 {
		ci.Finish("j", ci.Begin("j", nil).Number, "SUCCESS")
	}
	ci.DeleteBuild("j", 199)
	ci.DeleteBuild("j", 90)
	c := open(t, ci.URL, ci.User, ci.TokenFile)
	for _, want := range []struct {
		from, first         uint64
		most, count, loaded int
	}{
		{from: 193, most: 1000, first: 193, count: 7, loaded: 7},
		{from: 192, most: 1000, first: 192, count: 8, loaded: 100},
		{from: 1, most: 50, first: 150, count: 50, loaded: 100},
		{from: 80, most: 1000, first: 80, count: 119, loaded: 119},
		{from: 0, most: 120, first: 80, count: 119, loaded: 119},
	} {
		ci.Restart()
		builds, err := c.Builds(t.Context(), "j", want.from, want.most)
		if err != nil || len(builds) != want.count || builds[0].Number != want.first || ci.Loaded("j") != want.loaded {
			t.Errorf("%+v gives %d builds and loads %d, %v", want, len(builds), ci.Loaded("j"), err)
		}
	}
}

func TestAStopThatHasArrivedIsNotRepeated(t *testing.T) {
	ci := testjenkins.Start(t)
	ci.AddJob("j")
	ci.Begin("j", nil)
	c := open(t, ci.URL, ci.User, ci.TokenFile)
	if err := errors.Join(c.Stop(t.Context(), "j", 1), c.Stop(t.Context(), "j", 1)); err != nil || ci.Builds("j")[0].Stops != 1 {
		t.Fatalf("the build is %+v, %v", ci.Builds("j")[0], err)
	}
}
