package api

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

type jobQuery struct {
	Name string `json:"name" jsonschema:"The job's full name in Jenkins, with its folders."`
}

// jobPlace says where a job of the calling build's own tenant is to be built.
type jobPlace struct {
	Job  string `json:"job" jsonschema:"The job's path within the tenant."`
	Home bool   `json:"home" jsonschema:"This cell is the job's home slot. Otherwise start it with /v1/build."`
}

// placeJob answers for Jenkins's own build step, which may not leave its tenant. It records no run, so it also
// serves the jobs that belong to no tenant. Those may start only each other.
func (s *server) placeJob(c *call) (reply, *pb.Refusal) {
	query, badQuery := c.query("name")
	build, badBuild := c.build()
	name := query.Get("name")
	if r := refusal.First(badQuery, badBuild, limits.CheckJob(name)); r != nil {
		return reply{}, r
	}
	if build.FullName == "" {
		return reply{}, refusal.Invalid("this call is for builds of Jenkins, which send the header %s", buildHeader)
	}
	own, _, r := s.Cell.Resolve(build.FullName)
	if r.GetCode() == pb.Code_CODE_NOT_READY {
		return reply{}, r
	}
	owner, job, _ := s.Cell.Resolve(name)
	switch {
	case strings.HasPrefix(build.FullName, name+"/"):
		// To build a folder is to scan it. This may be the Team's own, which Resolve would not give to the Team.
		return done(jobPlace{Job: cmp.Or(job, name), Home: true})
	case owner != own && own == "":
		return reply{}, refusal.New(pb.Code_CODE_CROSS_TENANT, "cross-tenant triggers go through Varroa. "+
			"The job %s has no tenant, and %s has one; in an administrator's seed job, write steps.build", build.FullName, name)
	case owner != own:
		return reply{}, refusal.New(pb.Code_CODE_CROSS_TENANT, "cross-tenant triggers go through Varroa. "+
			"The build step stays within one tenant, and %s is not in that of %s; use varroa.build(tenant:, job:)",
			name, build.FullName)
	case owner == "":
		return done(jobPlace{Job: name, Home: true})
	}
	home, r := s.isHome(c.ctx, owner, job)
	if r != nil {
		return reply{}, r
	}
	return done(jobPlace{Job: job, Home: home})
}

// isHome asks the recorder only for a tenant with several cells, so that others build on through its outage.
func (s *server) isHome(ctx context.Context, tenant, job string) (bool, *pb.Refusal) {
	config, _ := s.Cell.Config()
	if slices.ContainsFunc(config.Placement.GetPlacement().GetTenants(), func(slot *pb.TenantSlot) bool {
		return slot.Name == tenant && slot.Slots <= 1 && !slot.Standby
	}) {
		return true, nil
	}
	_, err := s.Cell.Recorder.CheckGrant(ctx, &pb.CheckGrantRequest{
		Caller: s.Cell.Caller(tenant, job), Target: &pb.CheckGrantRequest_Job{Job: job},
	})
	r := refusal.From(err)
	if r.GetCode() == pb.Code_CODE_NOT_HOME {
		return false, nil
	}
	return r == nil, r
}
