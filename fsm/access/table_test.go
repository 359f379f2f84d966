package access_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const theJob = "secret-job"

type caller struct {
	name string
	peer
	// unknown means that it proves no identity.
	unknown bool
}

// callers returns every kind of caller, each acting as the tenant payments, spread over the nodes.
func callers(t *testing.T, c *cluster.Cluster) (all []caller) {
	add := func(name string, who cluster.Credentials, cell string) {
		as := &pb.Caller{Tenant: "payments", Job: theJob, Cell: cell}
		if cell != "" {
			as.Instance = "pod"
		}
		all = append(all, caller{name: name, peer: dial(t, c, c.Nodes[len(all)%len(c.Nodes)], who, as)})
	}
	add("no-certificate", c.PKI.Anonymous(), "")
	add("foreign-ca", cluster.NewPKI(t).Admin(), "")
	add("expired", c.PKI.Issue(pki.Request{Kind: certs.User, Name: "admin", Groups: []string{certs.AdminGroup}, Life: -time.Hour}), "")
	for i := range all {
		all[i].unknown = true
	}
	gateway := c.PKI.Issue(pki.Request{Kind: certs.Gateway, Name: "gateway"})
	add("cell", c.PKI.Cell("payments-0"), "payments-0")
	add("gateway", gateway, "payments-0")
	add("gateway-for-no-cell", gateway, "")
	add("wrong-cell", c.PKI.Cell("search-0"), "payments-0")
	add("user-as-cell", c.PKI.Admin(), "payments-0")
	add("cell-of-other-tenant", c.PKI.Cell("search-0"), "search-0")
	add("node", c.PKI.Issue(c.Nodes[0].Certificate()), "")
	add("first-admin", c.PKI.Admin(), "")
	for _, name := range []string{"no-role", "admin-of-other-tenant", "viewer", "developer", "operator", "admin"} {
		add(name, c.PKI.User("the-"+name), "")
	}
	return all
}

func TestEveryCallByEveryKindOfCaller(t *testing.T) {
	t.Parallel()
	c, admin := administrator(t)
	admin.apply(placement("payments-0", "payments"), placement("search-0", "search"), binding("other", "admin", "the-admin-of-other-tenant", "search"))
	for _, role := range []string{"viewer", "developer", "operator", "admin"} {
		admin.apply(binding("secret-"+role, role, "the-"+role))
	}
	all := callers(t, c)
	f := fixture{cell: all[3].peer, admin: admin, leader: c.Leader().ID}
	covered := map[string]bool{}
	for _, rows := range []func() []row{f.lockRows, f.pipelineRows, f.adminRows} {
		for _, row := range rows() {
			for _, who := range all {
				req := row.request()
				covered[string(methodOf(req).Name())] = true
				row.check(t, who, req, req)
				for _, field := range sessionFieldsOf(req) {
					covered["Session"], covered[string(field.Name())] = true, true
					call, req := &pb.Call{}, row.request()
					who.complete(req)
					call.ProtoReflect().Set(field, protoreflect.ValueOfMessage(req.ProtoReflect()))
					row.check(t, who, req, &pb.SessionRequest{Calls: []*pb.Call{call}})
				}
			}
		}
	}
	for name := range methods() {
		if !covered[name] {
			t.Errorf("the table has no row for %s", name)
		}
	}
	for fields, i := sessionFields(), 0; i < fields.Len(); i++ {
		if name := fields.Get(i).Name(); !covered[string(name)] {
			t.Errorf("the table has no row for a session's %s", name)
		}
	}
}

func sessionFields() protoreflect.FieldDescriptors {
	return new(pb.Call).ProtoReflect().Descriptor().Oneofs().ByName("request").Fields()
}

func sessionFieldsOf(req proto.Message) (found []protoreflect.FieldDescriptor) {
	for fields, i := sessionFields(), 0; i < fields.Len(); i++ {
		if fields.Get(i).Message() == req.ProtoReflect().Descriptor() {
			found = append(found, fields.Get(i))
		}
	}
	return found
}

// check sends a request, by itself or in a session's frame.
func (row row) check(t *testing.T, who caller, req, sent proto.Message) {
	t.Helper()
	what := fmt.Sprintf("%s by %s, sent as %T,", methodOf(req).Name(), who.name, sent)
	kind, err := protoregistry.GlobalTypes.FindMessageByName(methodOf(sent).Output().FullName())
	must(t, err)
	response := kind.New().Interface()
	if who.unknown {
		// A bad certificate ends the handshake, so that no refusal of the recorder's own can follow.
		err := who.send(sent, response)
		cutOff := who.name != "no-certificate" && err != nil && len(status.Convert(err).Details()) == 0
		if code := refusal.From(err).GetCode(); code != pb.Code_CODE_UNAUTHENTICATED && (!cutOff || code != pb.Code_CODE_UNAVAILABLE) {
			t.Errorf("%s gave %v", what, err)
		}
		return
	}
	want, excepted := row.except[who.name]
	allowed := slices.Contains(strings.Fields(row.allowed), who.name)
	if allowed {
		want = row.gives
	} else if !excepted {
		want = denied
	}
	r := cmp.Or(who.call(sent, response), renewalRefusal(response))
	if r.GetCode() != want {
		t.Errorf("%s gave %v, want %s", what, r, want)
	}
	if shown := prototext.Format(response); r == nil && strings.HasSuffix(who.name, "other-tenant") && strings.Contains(shown, "secret") {
		t.Errorf("%s showed %.500s", what, shown)
	}
}

// renewalRefusal finds the refusal that a renew has inside its response.
func renewalRefusal(response proto.Message) *pb.Refusal {
	renewed, _ := response.(*pb.RenewResponse)
	if frame, is := response.(*pb.SessionResponse); is && len(frame.Replies) > 0 {
		renewed = frame.Replies[0].GetRenew()
	}
	for _, renewal := range renewed.GetRenewals() {
		return renewal.Refusal
	}
	return nil
}
