package jenkinsrbac_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/object/jenkinsrbac"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func confined(objects []*pb.Object, tenants ...string) *jenkinsrbac.Policy {
	spec := new(pb.PlacementSpec)
	for _, name := range tenants {
		spec.Tenants = append(spec.Tenants, &pb.TenantSlot{Name: name})
	}
	cell := &pb.Object{Name: "cell", Spec: &pb.Object_Placement{Placement: spec}}
	policy := jenkinsrbac.New(cell, objects, jenkinsrbac.DefaultMiteUser)
	policy.ConfineBuilds("b")
	return policy
}

func TestABuildsUserReachesOnlyItsTenantsJobs(t *testing.T) {
	for controller, starters := range map[string]map[string]string{
		"":      {"pay/api": "b-pay", "pay/a/b": "b-pay", "a.b/x": "b-a.b", "payroll": "b", "PAY/api": "", "aXb/x": ""},
		"ns/ci": {"pay/api": "b-pay", "pay/a/b": "b-pay", "a.b/x": "b-a.b", "payroll": "b", "PAY/api": "", "aXb/x": "b"},
	} {
		policy := confined(nil, strings.Fields("pay a.b "+controller)...)
		j := loaded(t, policy.Config().YAML())
		for job, starter := range starters {
			for _, user := range []string{"b", "b-pay", "b-a.b", "anonymous"} {
				a, err := policy.Can(jenkinsrbac.Question{Permission: "Job/Build", User: user, Item: job})
				if got := j.allows(user, nil, "Job/Build", job, ""); err != nil || got != (user == starter) || got != a.Allowed {
					t.Errorf("with %q, %s may start %s: %t; can-i says %+v, %v", controller, user, job, got, a, err)
				}
				if j.allows(user, nil, "Job/Configure", job, "") {
					t.Errorf("%s may configure %s", user, job)
				}
			}
			if !j.allows(jenkinsrbac.DefaultMiteUser, nil, "Job/Build", job, "") {
				t.Errorf("the mite may not start %s", job)
			}
		}
		if !j.allows("b-pay", nil, "Agent/Build", "", "linux-1") || j.allows("b-pay", nil, "Agent/Build", "", "") {
			t.Error("a build must run on agents, and not on the controller")
		}
	}
}

func TestNoBindingPassesForABuildsRole(t *testing.T) {
	objects := objectsOf(t, `
		JenkinsRole varroa roleType: Item, permissions: [Job/Read]
		JenkinsRoleBinding builds/team/pay roleRef: varroa`)
	var names []string
	for name := range loaded(t, confined(objects, "pay").Config().YAML())["items"] {
		if strings.HasPrefix(name, "varroa:builds/") {
			names = append(names, name)
		}
	}
	if users := loaded(t, confined(objects, "pay").Config().YAML())["items"]["varroa:builds/team/pay"].sids; len(names) != 2 ||
		!slices.Equal(users, []string{"user b-pay"}) {
		t.Errorf("the builds' roles are %q, and the Team's has %q", names, users)
	}
}

func TestABindingThatFreesEveryBuildIsNamed(t *testing.T) {
	objects := objectsOf(t, `
		JenkinsRoleBinding b roleRef: varroa-developer
		JenkinsRoleBinding readers roleRef: varroa-viewer`)
	if got := confined(objects, "pay").Warnings(); len(got) > 0 {
		t.Errorf("got %q", got)
	}
	for _, o := range objects {
		o.GetJenkinsRoleBinding().Subjects = []*pb.Subject{{Kind: pb.SubjectKind_SUBJECT_KIND_GROUP, Name: "authenticated"}}
	}
	if got := confined(objects, "pay").Warnings(); len(got) != 1 || !strings.Contains(got[0], `"b" gives Job/Build to builds`) {
		t.Errorf("got %q", got)
	}
}

func TestCheckBuildUser(t *testing.T) {
	for name, want := range map[string]string{
		"varroa-build": "<nil>", "varroa-m": "<nil>", "Varroa": "as the mite's", "varroa-mite": "as the mite's", "SYSTEM": "reserves",
	} {
		if err := jenkinsrbac.CheckBuildUser(name, "varroa-mite"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
}
