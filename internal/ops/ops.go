// Package ops holds what people and their tools ask of the recorder, in the JSON that they see. It
// knows nothing of HTTP, decides no permission, and reaches the recorder only through client.
//
// Each operation takes one struct and returns one. A field with omitempty is optional, and a
// jsonschema tag describes it: the OpenAPI document is made from these types.
package ops

import (
	"context"
	"strings"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Ops makes calls for one caller.
type Ops struct {
	recorder pb.RecorderServiceClient
	cluster  pb.ClusterServiceClient
	newKey   func() *pb.RequestKey
	caller   *pb.Caller
}

// New returns the operations of a caller. They are cheap to make for each request.
func New(c *client.Client, caller *pb.Caller) Ops {
	return Ops{pb.NewRecorderServiceClient(c.Conn()), pb.NewClusterServiceClient(c.Conn()), c.NewKey, caller}
}

// None is the input of an operation that takes none.
type None struct{}

// Page selects one page of a list.
type Page struct {
	Limit  uint32 `json:"limit,omitempty" jsonschema:"the most rows to return, up to 1000, which is the default"`
	Cursor string `json:"cursor,omitempty" jsonschema:"the nextCursor of the page before"`
}

// More says where a list goes on.
type More struct {
	NextCursor string `json:"nextCursor" jsonschema:"empty after the last page; a page may be short and still have one"`
}

// fillCalls bounds the calls that go into one page.
const fillCalls = 16

// fill returns a page of views. The recorder bounds the work of a call, so a narrow filter gives
// short and empty pages, and fill joins them.
func fill[Row, View any](page Page, convert func(Row) View, fetch func(*pb.Page) (rows []Row, next string, err error)) ([]View, More, *pb.Refusal) {
	if page.Limit > limits.Page {
		return nil, More{}, refusal.Invalid("a page of %d rows is past the limit of %d; follow nextCursor instead", page.Limit, limits.Page)
	}
	if page.Limit == 0 {
		page.Limit = limits.Page
	}
	views := []View{}
	for range fillCalls {
		rows, next, err := fetch(&pb.Page{Limit: page.Limit - uint32(len(views)), Cursor: page.Cursor})
		if err != nil {
			return nil, More{}, refusal.From(err)
		}
		for _, row := range rows {
			views = append(views, convert(row))
		}
		if page.Cursor = next; next == "" || len(views) >= int(page.Limit) {
			break
		}
	}
	return views, More{page.Cursor}, nil
}

func wordOf(name, prefix string) string { return strings.ToLower(strings.TrimPrefix(name, prefix)) }

// parseState reads one of an enum's words, such as "held". Empty is the enum's zero.
func parseState(text, prefix string, names map[int32]string) (int32, *pb.Refusal) {
	if text == "" {
		return 0, nil
	}
	var choices []string
	for value := int32(1); names[value] != ""; value++ {
		word := wordOf(names[value], prefix)
		if strings.EqualFold(word, text) {
			return value, nil
		}
		choices = append(choices, word)
	}
	return 0, refusal.Invalid("unknown state %.64q; the choices are %s", text, strings.Join(choices, ", "))
}

// Self is who the recorder takes the caller for.
type Self struct {
	Kind        string   `json:"kind" jsonschema:"user; unverified where the recorder runs with --insecure"`
	Name        string   `json:"name"`
	Groups      []string `json:"groups"`
	Permissions []string `json:"permissions" jsonschema:"what the caller may do somewhere in the fleet, each as resource:verb"`
}

// WhoAmI says who the caller is and what it may do.
func (o Ops) WhoAmI(ctx context.Context, _ None) (Self, *pb.Refusal) {
	response, err := o.recorder.WhoAmI(ctx, &pb.WhoAmIRequest{Caller: o.caller})
	who := response.GetIdentity()
	self := Self{Kind: "unverified", Name: who.GetName(), Groups: append([]string{}, who.GetGroups()...), Permissions: append([]string{}, response.GetPermissions()...)}
	if who != nil {
		self.Kind = wordOf(who.Kind.String(), "IDENTITY_KIND_")
	}
	return self, refusal.From(err)
}
