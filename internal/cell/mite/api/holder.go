package api

import (
	"cmp"
	"net/url"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// agentHeader is a header, and not a field, because a mite that does not know a field refuses the request.
const agentHeader = "Varroa-Agent"

// holderDetails says which build takes a lock, and where it runs. The details only inform, so one that the recorder
// would refuse is left out. There is no process id: the mite's own is not the holder's.
func (s *server) holderDetails(c *call, w caller) *pb.HolderDetails {
	agent, _ := url.QueryUnescape(c.request.Header.Get(agentHeader)) // empty if it is malformed
	details := &pb.HolderDetails{Host: cmp.Or(lineOrNothing(agent, limits.Name), s.host), Pod: s.pod}
	if link, err := url.Parse(w.url); err == nil {
		link.User = nil // a password is not for all who may list the lock
		details.Link = lineOrNothing(link.String(), limits.Link)
	}
	return details
}

func lineOrNothing(text string, limit int) string {
	if limits.CheckLine("", text, limit) != nil {
		return ""
	}
	return text
}
