package builds

import (
	"net/url"
	"strings"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// formOf refuses a parameter that Jenkins would drop or misread, since the build would not be the one asked for.
func formOf(run *pb.Run, job jenkinsapi.Job) (url.Values, *pb.Refusal) {
	form := url.Values{}
	if definition, declared := job.Parameter(jenkinsapi.RunParameter); declared {
		if definition.Check(run.Id) != nil {
			return nil, refusal.Invalid("the job must declare %s as a string parameter", jenkinsapi.RunParameter)
		}
		form.Set(jenkinsapi.RunParameter, run.Id)
	}
	for _, p := range run.Parameters {
		if p.Name == jenkinsapi.RunParameter {
			continue // it is the caller's own, from a pipeline that passes on all its parameters
		}
		definition, declared := job.Parameter(p.Name)
		if !declared {
			return nil, refusal.Invalid("the job does not take the parameter %q; in Jenkins it declares [%s]", p.Name, offered(job))
		}
		if err := definition.Check(p.Value); err != nil {
			return nil, refusal.Invalid("%v", err)
		}
		form.Set(p.Name, p.Value)
	}
	return form, nil
}

// offered lists the parameters that a caller may set.
func offered(job jenkinsapi.Job) string {
	var names []string
	for _, p := range job.Parameters() {
		if p.Name != jenkinsapi.RunParameter {
			names = append(names, p.Name)
		}
	}
	return strings.Join(names, ", ")
}
