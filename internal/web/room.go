package web

import (
	"net"
	"net/http"

	"github.com/varroa-fleet/recorder/internal/limits/share"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	maxCalls     = 512
	maxLongPolls = 512
	maxAcquires  = 512
	// A manifest can take a hundred times its size while it is read.
	maxLargeManifests = 16
	largeManifest     = 16 << 10
)

// room bounds the authenticated requests in progress. Each kind has a pool of its own, and each user a share of each.
type room struct {
	calls, longPolls, acquires, largeManifests *share.Pool
}

func newRoom() room {
	return room{
		calls:          share.NewPool(maxCalls, "HTTP calls at once on this node"),
		longPolls:      share.NewPool(maxLongPolls, "HTTP long polls on this node"),
		acquires:       share.NewPool(maxAcquires, "HTTP acquires at once on this node"),
		largeManifests: share.NewPool(maxLargeManifests, "large PUTs at once on this node"),
	}
}

func (r room) poolOf(req *http.Request) *share.Pool {
	large := req.ContentLength > largeManifest || req.ContentLength < 0
	switch {
	case req.URL.Path == apiRoot+eventsPath, req.Pattern == http.MethodPost+" "+apiRoot+cancelPath:
		return r.longPolls
	case req.URL.Path == apiRoot+holdsPath, req.URL.Path == apiRoot+reservePath:
		// Those that wait must leave room for the renew and the release that they wait for.
		return r.acquires
	case req.Method == http.MethodPut && large:
		return r.largeManifests
	}
	return r.calls
}

// holderOf returns who is charged for a request. With --insecure there is no user, and it is the caller's host.
func holderOf(req *http.Request, who *pb.Identity) share.Holder {
	if who != nil {
		return share.Identity(who)
	}
	host, _, _ := net.SplitHostPort(req.RemoteAddr)
	return share.Host(host)
}
