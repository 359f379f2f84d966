package access_test

import (
	"encoding/json"
	"os/exec"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/internal/object"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const conflict = pb.Code_CODE_CONFLICT

func (p peer) get(o *pb.Object) *pb.Object {
	p.t.Helper()
	response := &pb.ListObjectsResponse{}
	p.expect(ok, &pb.ListObjectsRequest{Kind: object.KindOf(o), Name: o.Name}, response)
	return response.Objects[0]
}

func TestBuiltInRolesAreThereAndStayAsTheyAre(t *testing.T) {
	t.Parallel()
	_, admin := administrator(t)
	for _, role := range object.BuiltIns() {
		response := &pb.ApplyResponse{}
		admin.expect(ok, &pb.ApplyRequest{Objects: []*pb.Object{role}, Manager: "kubernetes"}, response)
		if got := admin.get(role); response.Changes[0] != pb.Change_CHANGE_UNCHANGED || got.Manager != object.BuiltInManager {
			t.Errorf("applying %s gave %v, and left %v", role.Name, response, got)
		}
		role.Labels = map[string]string{"a": "b"}
		admin.expect(pb.Code_CODE_INVALID_ARGUMENT, &pb.ApplyRequest{Objects: []*pb.Object{role}, Manager: "kubernetes"}, nil)
		admin.expect(pb.Code_CODE_INVALID_ARGUMENT, &pb.DeleteObjectRequest{Kind: object.KindOf(role), Name: role.Name}, nil)
	}
	admin.expect(pb.Code_CODE_INVALID_ARGUMENT, &pb.ApplyRequest{Objects: []*pb.Object{binding("b", "admin", "u")}, Manager: object.BuiltInManager}, nil)
}

func TestManagersVersionsAndStatus(t *testing.T) {
	t.Parallel()
	_, admin := administrator(t)
	name, kind := cluster.Unique("managed"), pb.Kind_KIND_VARROA_ROLE_BINDING
	apply := func(want pb.Code, role, manager string, checked bool, version uint64) *pb.Object {
		t.Helper()
		o := binding(name, role, name, name)
		o.Version = version
		admin.expect(want, &pb.ApplyRequest{Objects: []*pb.Object{o}, Manager: manager, CheckVersions: checked}, nil)
		return admin.get(o)
	}
	first := apply(ok, "viewer", "", true, 0)
	apply(conflict, "viewer", "", true, 0)
	adopted := apply(ok, "viewer", "kubernetes", true, first.Version)
	apply(conflict, "admin", "kubernetes", true, first.Version)
	apply(conflict, "admin", "", false, 0)

	status := &pb.ObjectStatus{ObservedGeneration: 3, Federation: []*pb.HiveStatus{{Cluster: "eu", State: pb.FederationState_FEDERATION_STATE_FEDERATED}}}
	admin.expect(ok, &pb.SetStatusRequest{Updates: []*pb.StatusUpdate{{Kind: kind, Name: name + "-absent", Status: status}, {Kind: kind, Name: name, Status: status}}}, nil)
	if got := apply(ok, "viewer", "", false, 0); got.Version != adopted.Version || got.Manager != "kubernetes" || !proto.Equal(got.Status, status) {
		t.Errorf("a status and an unchanged apply left %v", got)
	}
	changed := apply(ok, "developer", "kubernetes", false, 0)
	if changed.Version <= adopted.Version || !proto.Equal(changed.Status, status) {
		t.Errorf("a change left %v", changed)
	}
	admin.expect(conflict, &pb.DeleteObjectRequest{Kind: kind, Name: name, Version: adopted.Version}, nil)
	admin.expect(ok, &pb.DeleteObjectRequest{Kind: kind, Name: name, Version: changed.Version}, nil)

	var actions []string
	for page := (&pb.Page{Limit: 7}); len(actions) < 4; {
		response := &pb.ListAuditResponse{}
		admin.expect(ok, &pb.ListAuditRequest{NewestFirst: true, Page: page}, response)
		for _, e := range response.Entries {
			if e.Target == name {
				actions = append(actions, e.Actor+" "+e.Action)
			}
		}
		if page.Cursor = response.NextCursor; page.Cursor == "" {
			break
		}
	}
	const by = "user:admin varroarolebinding."
	if !slices.Equal(actions, []string{by + "deleted", by + "configured", by + "configured", by + "created"}) {
		t.Errorf("the audit log has %q", actions)
	}
}

// It has the cluster to itself, since any binding to the fleet would change the answer.
func TestGetCellWaitsForAChangeThatConcernsTheCell(t *testing.T) {
	c, admin := administrator(t)
	name := cluster.Unique("cell")
	cell := dial(t, c, c.Nodes[1], c.PKI.Cell(name), &pb.Caller{})
	cell.expect(pb.Code_CODE_NOT_READY, &pb.GetCellRequest{}, nil)
	admin.expect(notFound, &pb.GetCellRequest{Cell: name}, nil)
	place := placement(name, name)
	place.GetPlacement().Namespace = name
	admin.apply(place)
	first, second := &pb.GetCellResponse{}, &pb.GetCellResponse{}
	cell.expect(ok, &pb.GetCellRequest{}, first)

	answered := make(chan error, 1)
	go func() { answered <- cell.send(&pb.GetCellRequest{KnownVersion: first.Version, ParkMs: 30_000}, second) }()
	bound := binding(name, "viewer", name)
	for _, namespace := range []string{"elsewhere", name} {
		bound.GetVarroaRoleBinding().Controllers = &pb.ControllerScope{Namespaces: []string{namespace}}
		admin.apply(bound)
	}
	must(t, <-answered)
	names := func(objects []*pb.Object) (names []string) {
		for _, o := range objects {
			names = append(names, o.Name)
		}
		return names
	}
	if got := names(second.Access); second.Version == first.Version || !slices.Contains(got, name) || !slices.Contains(got, "viewer") || !slices.Contains(got, object.MiteRole) {
		t.Errorf("the cell went from %q to %q", names(first.Access), got)
	}
}

func TestWhoAmI(t *testing.T) {
	t.Parallel()
	c, admin := administrator(t)
	name := cluster.Unique("who")
	admin.apply(binding(name, "viewer", name, name))
	cmd := exec.CommandContext(t.Context(), cluster.Binary(t, "varroactl"), append(c.PKI.User(name, "staff").Flags(), "--endpoints", c.Nodes[2].Endpoint(), "whoami", "-o", "json")...)
	cmd.Env = cluster.Environ()
	output, err := cmd.Output()
	must(t, err)
	var got struct {
		Kind, Name          string
		Groups, Permissions []string
	}
	must(t, json.Unmarshal(output, &got))
	if got.Kind != "user" || got.Name != name || !slices.Equal(got.Groups, []string{"staff"}) || !slices.Equal(got.Permissions, []string{"fleetlocks:read", "pipelines:read", "teams:read"}) {
		t.Errorf("whoami printed %s", output)
	}
}
