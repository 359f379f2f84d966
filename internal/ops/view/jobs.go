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
	v.Dependencies = Dependencies{Each(j.Upstream, newDependency), Each(j.Downstream, newDependency)}
	if j.LastRun != nil {
		v.LastRun = new(NewRunLink(j.LastRun))
	}
	if j.LastSuccessful != nil {
		v.LastSuccessful = new(NewRunLink(j.LastSuccessful))
	}
	return v
}

func newDependency(e *pb.Dependency) Dependency {
	v := Dependency{e.Tenant, e.Job, jobPath(e.Tenant, e.Job), RunResult(e.Result), e.Granted, nil}
	if e.LastRun != nil {
		v.LastRun = new(NewRunLink(e.LastRun))
		v.LastRun.State, v.LastRun.Result = "", ""
	}
	return v
}
