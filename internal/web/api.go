package web

import (
	"context"
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/object"
	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/web/openapi"
	"github.com/varroa-fleet/recorder/internal/web/strictjson"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const apiRoot = "/api/v1"

// route is one method on one path.
type route struct {
	method, path, id, summary string
	// The types of what it takes and gives. One without a body has nil there.
	parameters, body, result reflect.Type
	// notFound is the status of NOT_FOUND, if that is not 404.
	notFound int
	// unfinished describes the answer 202, for a route whose result is a [waiter].
	unfinished string
	// call reads the input from the request and its body, and calls the operation. The result is for JSON.
	call func(req *http.Request, body []byte) (any, error)
}

// waiter is a result that may say that the work is not done.
type waiter interface{ Waiting() bool }

type operation[In, Out any] func(ops.Ops, context.Context, In) (Out, error)

// newRoute makes the route of an operation, whose input comes from read.
func newRoute[In, Out any](
	method, path, id, summary string, op operation[In, Out], read func(*http.Request, []byte) (In, *pb.Refusal),
) route {
	call := func(req *http.Request, body []byte) (any, error) {
		in, r := read(req, body)
		if r != nil {
			return nil, &ops.Error{Refusal: r}
		}
		return op(opsOf(req.Context()), req.Context(), in)
	}
	return route{
		method: method, path: path, id: id, summary: summary,
		parameters: reflect.TypeFor[In](), result: reflect.TypeFor[Out](), call: call,
	}
}

// get makes the route of an operation whose input is the path and the query.
func get[In, Out any](path, id, summary string, op operation[In, Out]) route {
	read := func(req *http.Request, _ []byte) (In, *pb.Refusal) { return readParameters[In](req) }
	return newRoute(http.MethodGet, path, id, summary, op, read)
}

// post makes the route of an operation whose input is the body.
func post[In, Out any](path, id, summary string, op operation[In, Out]) route {
	return postTo(path, id, summary, func(_ ops.None, in In) In { return in }, op)
}

// postTo makes the route of an operation whose input is joined from the path and the body.
func postTo[Path, Body, In, Out any](path, id, summary string, join func(Path, Body) In, op operation[In, Out]) route {
	read := func(req *http.Request, body []byte) (In, *pb.Refusal) {
		target, badPath := readParameters[Path](req)
		terms, badBody := strictjson.Decode[Body](body)
		return join(target, terms), refusal.First(badPath, badBody, strictjson.CheckSurrogates(body))
	}
	rt := newRoute(http.MethodPost, path, id, summary, op, read)
	rt.parameters, rt.body = reflect.TypeFor[Path](), reflect.TypeFor[Body]()
	return rt
}

func ofKind[In, Out any](kind pb.Kind, op func(ops.Ops, context.Context, pb.Kind, In) (Out, error)) operation[In, Out] {
	return func(o ops.Ops, ctx context.Context, in In) (Out, error) { return op(o, ctx, kind, in) }
}

func objectRoutes(path string, kind pb.Kind) []route {
	name, one := object.KindName(kind), path+"/{name}"
	remove := get(one, "delete"+name, "Delete a "+name, ofKind(kind, ops.Ops.DeleteObject))
	remove.method = http.MethodDelete
	put := route{
		method: http.MethodPut, path: one, id: "put" + name, result: reflect.TypeFor[ops.Changed](),
		summary:    "Create a " + name + ", or replace the version in metadata.resourceVersion; a stale one is a 409",
		parameters: reflect.TypeFor[ops.Replacement](), body: reflect.TypeFor[manifest.Document](),
		call: func(req *http.Request, body []byte) (any, error) {
			in, r := readParameters[ops.Replacement](req)
			if r != nil {
				return nil, &ops.Error{Refusal: r}
			}
			return opsOf(req.Context()).PutObject(req.Context(), kind, in, body)
		},
	}
	return []route{
		get(path, "list"+name+"s", "List the "+name+"s", ofKind(kind, ops.Ops.ListObjects)),
		get(one, "get"+name, "Read a "+name+", with its status", ofKind(kind, ops.Ops.GetObject)),
		put, remove,
	}
}

func (rt route) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var body []byte
	if rt.body != nil {
		var ok bool
		if body, ok = readBody(w, req); !ok {
			return
		}
	}
	result, err := rt.call(req, body)
	progress, mayWait := result.(waiter)
	switch r := ops.RefusalOf(err); {
	case r == nil && mayWait && progress.Waiting():
		answer(w, http.StatusAccepted, result)
	case r == nil:
		answer(w, http.StatusOK, result)
	case r.Code == pb.Code_CODE_NOT_FOUND && rt.notFound != 0:
		refuseWith(w, rt.notFound, r)
	default:
		refuse(w, r)
	}
}

func (s *server) mountAPI(mux *http.ServeMux) {
	all := routes()
	for _, rt := range all {
		mux.Handle(rt.method+" "+apiRoot+rt.path, s.authenticated(rt))
		if short, _, open := strings.Cut(rt.path, "/{job...}"); open {
			// The mux would redirect, in HTML.
			mux.HandleFunc(rt.method+" "+apiRoot+short, noSuchPath)
		}
	}
	document := sync.OnceValue(func() *openapi.Document { return describe(all) })
	mux.HandleFunc("GET "+apiRoot+"/openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, http.StatusOK, document())
	})

	// The mux's own 404 and 405 are not JSON.
	const rest = "/api/"
	mux.HandleFunc(rest, func(w http.ResponseWriter, req *http.Request) {
		var allowed []string
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
			if _, pattern := mux.Handler(&http.Request{Method: method, URL: req.URL}); pattern != rest {
				allowed = append(allowed, method)
			}
		}
		if allowed == nil {
			noSuchPath(w, req)
			return
		}
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		refuseWith(w, http.StatusMethodNotAllowed, refusal.Invalid("this path takes only %s", strings.Join(allowed, ", ")))
	})
}

func noSuchPath(w http.ResponseWriter, _ *http.Request) {
	refuse(w, refusal.New(pb.Code_CODE_NOT_FOUND, "there is no such path; %s/openapi.json lists them", apiRoot))
}
