package api

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/varroa-fleet/recorder/internal/cell/budget"
	"github.com/varroa-fleet/recorder/internal/cell/mite/cell"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/web/strictjson"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func bare(calls int) *server {
	return &server{Config: Config{Cell: &cell.Cell{}, Budgets: budget.Defaults(), Token: func() string { return "t" }}, room: newRoom(calls)}
}

func ask(h http.Handler, body io.Reader) *httptest.ResponseRecorder {
	request, recorder := httptest.NewRequest(http.MethodPost, "/", body), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer t")
	h.ServeHTTP(recorder, request)
	return recorder
}

func unanswered(c *call, _ *struct{}) (reply, *pb.Refusal) {
	<-c.ctx.Done()
	return reply{}, refusal.From(c.ctx.Err())
}

func TestTheWaitCountsFromTheRequestsArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body, sender := io.Pipe()
		time.AfterFunc(4*time.Second, func() {
			_, _ = io.WriteString(sender, "\ufeff{}\r\n")
			_ = sender.Close()
		})
		began := time.Now()
		answer := ask(bare(1).serve("step", brief, withBody(unanswered)), body)
		if took := time.Since(began); took != 9*time.Second || !strings.Contains(answer.Body.String(), "step: UNAVAILABLE: the mite had no answer within its 9000 ms") {
			t.Fatalf("after %s: %s", took, answer.Body)
		}
	})
}

func TestCallsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := bare(1).serve("step", brief, withBody(unanswered))
		go ask(h, strings.NewReader("{}"))
		synctest.Wait()
		if answer := ask(h, strings.NewReader("{}")); answer.Code != http.StatusTooManyRequests {
			t.Errorf("past the limit: %s", answer.Body)
		}
		time.Sleep(budget.Reply)
		if answer := ask(h, strings.NewReader("{}")); answer.Code != http.StatusServiceUnavailable {
			t.Errorf("after the first call ended: %s", answer.Body)
		}
	})
}

func TestALongPollEndsBeforeEitherBudget(t *testing.T) {
	for _, c := range []struct {
		mite, gateway int
		waitMs        *uint32
		want          int
	}{{9000, 8500, nil, 7500}, {9000, 8500, new(uint32(60000)), 7500}, {9000, 8500, new(uint32(5)), 5}, {900, 8500, nil, 600}, {9000, 300, nil, 200}} {
		s, call := bare(1), &call{received: time.Now()}
		s.Budgets.Mite, s.Budgets.Gateway = time.Duration(c.mite)*time.Millisecond, time.Duration(c.gateway)*time.Millisecond
		if got := s.holdUntil(call, c.waitMs).Sub(call.received).Milliseconds(); got != int64(c.want) {
			t.Errorf("%+v: held for %d ms", c, got)
		}
	}
}

func TestAStaleStampIsReplacedAndTheIDKept(t *testing.T) {
	s, stamp := bare(1), uint64(0)
	s.Cell = &cell.Cell{NewKey: func() *pb.RequestKey { stamp++; return &pb.RequestKey{Id: "fresh", Stamp: stamp} }}
	floor := uint64(2)
	send := func(key *pb.RequestKey) (string, error) {
		if key.Stamp < floor {
			return "", refusal.Err(refusal.New(pb.Code_CODE_STALE_REQUEST, "old"))
		}
		return key.Id, nil
	}
	if id, r := keyed(s, "given", send); id != "given" || r != nil {
		t.Errorf("got %q, %v", id, r)
	}
	floor = 100
	if _, r := keyed(s, "given", send); r.GetCode() != pb.Code_CODE_UNAVAILABLE {
		t.Errorf("got %v, want a refusal that callers repeat", r)
	}
}

func FuzzBody(f *testing.F) {
	f.Add([]byte(`{"requestId":"1","job":"a","params":{"v":1.10,"b":true,"s":"\ud800"},"waitMs":0}`))
	f.Add([]byte("\ufeff{}\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		body, r := strictjson.Decode[buildRequest](data)
		if r != nil {
			if r.Code != pb.Code_CODE_INVALID_ARGUMENT {
				t.Fatal(r)
			}
			return
		}
		if text, _ := plaintext.Decode(data); !json.Valid([]byte(text)) {
			t.Fatalf("accepted %q", data)
		}
		for name, value := range body.Params {
			if !utf8.ValidString(name + string(value)) {
				t.Fatalf("%q gave %q=%q", data, name, value)
			}
		}
	})
}

func FuzzWaitingHeader(f *testing.F) {
	f.Add("[]")
	f.Add("%5B%7B%22name%22%3A%22a+b%22%2C%22tenant%22%3A%22t%22%2C%22token%22%3A7%7D%5D")
	f.Add(`[],"within":[]`)
	f.Fuzz(func(t *testing.T, header string) {
		holds, r := parseWaiting(header)
		if r != nil {
			if r.Code != pb.Code_CODE_INVALID_ARGUMENT {
				t.Fatal(r)
			}
			return
		}
		list, _ := json.Marshal(holds)
		if again, r := parseWaiting(url.QueryEscape(string(list))); r != nil || !slices.Equal(again, holds) {
			t.Fatalf("%q gave %v, and that gave %v, %v", header, holds, again, r)
		}
	})
}

func FuzzBuildHeader(f *testing.F) {
	f.Add("", "job=a%2Fb&number=1&started=2&url=http%3A%2F%2Fci")
	f.Add("run", "")
	f.Fuzz(func(t *testing.T, run, header string) {
		build, r := parseBuild(run, header)
		named := header == "" && build.RunID != "" || limits.CheckJob(build.FullName) == nil && build.Number > 0 && build.StartedMs > 0
		if r == nil && (!named || !utf8.ValidString(build.RunID+" "+build.URL+" "+build.Upstream)) {
			t.Fatalf("accepted %+v", build)
		}
	})
}
