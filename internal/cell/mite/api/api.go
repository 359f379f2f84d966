// Package api is the mite's loopback HTTP API, whose calls routes.go lists. It keeps nothing about
// locks or waits: the caller fixes each request's id, so a repeat finds its place after a restart.
package api

import (
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/budget"
	"github.com/varroa-fleet/recorder/internal/cell/mite/builds"
	"github.com/varroa-fleet/recorder/internal/cell/mite/cell"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Config is what the API works with.
type Config struct {
	Cell    *cell.Cell
	Budgets budget.Budgets
	// Token returns the bearer token that callers must show.
	Token func() string
	// RunOf gives the run of a build that names itself by its job.
	RunOf func(context.Context, builds.Build) (*pb.Run, *pb.Refusal)
	// CheckSelfCompletion returns nil if the build of a run may report that it is over.
	CheckSelfCompletion func(ctx context.Context, run string) *pb.Refusal
	// Granted tells the driver, which may renew it, of a hold that a build is being given.
	Granted func(*pb.Hold)
	// NoteWait tells the driver what the build of a run waits for, so that it can yield its slot.
	NoteWait func(run string, wait builds.Wait, lasts time.Duration)
	// SharesFiles says that builds run as the mite's own children, so that it may write for them.
	SharesFiles bool
}

type server struct {
	Config
	// life bounds the work that outlasts a request.
	life    context.Context
	started time.Time
	room    room
	callers callers
	copies  copies
	backlog backlog
	// host and pod are where the cell runs.
	host, pod string
}

// New returns the API. Copies and releases can outlast their requests, and stop when ctx ends.
func New(ctx context.Context, cfg Config) http.Handler {
	local := client.LocalHolder()
	s := &server{Config: cfg, life: ctx, started: time.Now(), room: newRoom(maxCalls), host: local.Host, pod: local.Pod}
	s.callers.known, s.copies.jobs, s.backlog.pending = map[builds.Build]caller{}, map[copyOrder]*copyJob{}, map[string]bool{}
	mux := http.NewServeMux()
	for _, r := range s.routes() {
		mux.Handle(r.method+" "+r.path, s.serve(r.step, r.class, r.handle))
	}
	mux.Handle("/", s.serve("mite", brief, func(c *call) (reply, *pb.Refusal) {
		return reply{}, refusal.New(pb.Code_CODE_NOT_FOUND, "there is no %s %.200q; GET /openapi.yaml lists the calls",
			c.request.Method, c.request.URL.Path)
	}))
	// Restarting a mite cannot bring the recorder back, so its health never depends on that.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(OpenAPI())
	})
	return mux
}

// call is one request. Its context ends with the mite's budget.
type call struct {
	ctx      context.Context
	request  *http.Request
	received time.Time
	// place is held until the answer, and bodyPlace while a large body is read.
	place, bodyPlace place
}

type handler func(*call) (reply, *pb.Refusal)

func (s *server) serve(step string, of class, handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		received := time.Now()
		ctx, cancel := context.WithDeadline(request.Context(), received.Add(s.Budgets.Mite))
		defer cancel()
		request.Body = http.MaxBytesReader(w, request.Body, maxBody)
		answer, r := s.admit(&call{
			ctx: ctx, request: request, received: received,
			place: place{pool: s.room.calls[of]}, bodyPlace: place{pool: s.room.largeBodies},
		}, handle)
		if r.GetCode() == pb.Code_CODE_UNAVAILABLE && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			r = refusal.Unavailable("the mite had no answer within its %d ms: %s", s.Budgets.Mite.Milliseconds(), r.Message)
		}
		if r != nil {
			refuse(w, step, r)
			return
		}
		answer.write(w)
	}
}

func (s *server) admit(c *call, handle handler) (reply, *pb.Refusal) {
	scheme, token, _ := strings.Cut(c.request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(strings.TrimSpace(token)), []byte(s.Token())) != 1 {
		return reply{}, refusal.New(pb.Code_CODE_UNAUTHENTICATED, "send the content of the mite's token file as a bearer token")
	}
	defer c.place.leave()
	if r := c.place.chargeTo(s.holderOf(c)); r != nil {
		return reply{}, r
	}
	return handle(c)
}

// holdUntil returns when a long poll must be answered, so that the answer can still pass the
// gateway and the mite in time. With no wish from the caller, that is as late as it can be.
func (s *server) holdUntil(c *call, waitMs *uint32) time.Time {
	longest := min(s.Budgets.Mite, s.Budgets.Gateway)
	longest -= min(longest/3, time.Second)
	if waitMs != nil {
		longest = min(longest, time.Duration(*waitMs)*time.Millisecond)
	}
	return c.received.Add(longest)
}

func parkMs(until time.Time) uint32 { return uint32(max(time.Until(until), 0).Milliseconds()) }

// keyed makes a write whose repeat is harmless. A stamp that is too old did nothing, so the write
// goes once more with a fresh one. An empty id means any.
func keyed[R any](s *server, id string, send func(*pb.RequestKey) (R, error)) (response R, r *pb.Refusal) {
	for range 2 {
		key := s.Cell.NewKey()
		if id != "" {
			key.Id = id
		}
		var err error
		response, err = send(key)
		if r = refusal.From(err); r.GetCode() != pb.Code_CODE_STALE_REQUEST {
			return response, r
		}
	}
	return response, refusal.Unavailable("%s", r.Message)
}
