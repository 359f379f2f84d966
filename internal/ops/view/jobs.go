package view

import pb "github.com/varroa-fleet/recorder/rpc/recorderv1"

// Job is a job with its declared dependencies.
type Job struct {
	Tenant         string       `json:"tenant"`
	Job            string       `json:"job"`
	JobPath        string       `json:"jobPath"`
	LastRun        *RunLink     `json:"lastRun,omitempty"`
	LastSuccessful *RunLink     `json:"lastSuccessful,omitempty"`
	Dependencies   Dependencies `json:"dependencies"`
}

// Dependencies are the upstream triggers at both ends of a job.
type Dependencies struct {
	Upstream   []Dependency `json:"upstream"`
	Downstream []Dependency `json:"downstream"`
}

// Dependency names the other end of a trigger. Its job is absent if the reader may not see it.
type Dependency struct {
	Tenant  string `json:"tenant"`
	Job     string `json:"job,omitempty"`
	JobPath string `json:"jobPath,omitempty"`
	Result  string `json:"result"`
	Granted bool   `json:"granted"`
	// LastRun has no state and no result.
	LastRun *RunLink `json:"lastRun,omitempty"`
}

// NewJob returns the view of a job.
func NewJob(j *pb.Job) Job {
	v := Job{Tenant: j.Tenant, Job: j.Name, JobPath: jobPath(j.Tenant, j.Name)}
	v.Dependencies = Dependencies{newDependencies(j.Upstream), newDependencies(j.Downstream)}
	if j.LastRun != nil {
		v.LastRun = new(NewRunLink(j.LastRun))
	}
	if j.LastSuccessful != nil {
		v.LastSuccessful = new(NewRunLink(j.LastSuccessful))
	}
	return v
}

func newDependencies(edges []*pb.Dependency) []Dependency {
	views := make([]Dependency, len(edges))
	for i, e := range edges {
		views[i] = Dependency{Tenant: e.Tenant, Job: e.Job, JobPath: jobPath(e.Tenant, e.Job), Result: RunResult(e.Result), Granted: e.Granted}
		if last := e.LastRun; last != nil {
			views[i].LastRun = &RunLink{Tenant: last.Tenant, JobPath: jobPath(last.Tenant, last.Job), RunID: last.Id, BuildNumber: last.BuildNumber}
		}
	}
	return views
}
