package jenkinsapi

import (
	"encoding/json"
	"slices"
)

const (
	actionsTree = "actions[parameters[name,value],causes[upstreamProject,upstreamBuild]]"
	causesTree  = "actions[causes[upstreamProject,upstreamBuild]]"
)

// interruptedAction has a field "causes" too, with those of the build's interruptions.
const interruptedAction = "jenkins.model.InterruptedBuildAction"

// stops are the causes that interrupt a whole build. Others, such as a timeout's, may have been caught.
var stops = []string{
	"jenkins.model.CauseOfInterruption$UserInterruption",
	"org.jenkinsci.plugins.workflow.support.steps.build.BuildTriggerCancelledCause",
	"org.jenkinsci.plugins.workflow.job.properties.DisableConcurrentBuildsJobProperty$CancelledCause",
}

// Actions holds the parameters and the causes of a build or a queue item.
type Actions []struct {
	Class      string `json:"_class"`
	Parameters []struct {
		Name  string
		Value json.RawMessage // of any type
	}
	Causes []Cause
}

// Cause is one reason for a build.
type Cause struct {
	Class string `json:"_class"`
	// UpstreamProject is a job's full name, or "" if the cause is not another build.
	UpstreamProject string
	UpstreamBuild   uint64
}

// RunID returns the value of [RunParameter], or "".
func (a Actions) RunID() (id string) {
	for _, action := range a {
		for _, p := range action.Parameters {
			if p.Name == RunParameter && json.Unmarshal(p.Value, &id) == nil {
				return id
			}
		}
	}
	return ""
}

// Causes returns why the build was started. It has several if equal requests were merged. For its first moment, it
// has none.
func (a Actions) Causes() (causes []Cause) {
	for _, action := range a {
		if action.Class != interruptedAction {
			causes = append(causes, action.Causes...)
		}
	}
	return causes
}

// Upstream returns the build that started this one, if one did.
func (a Actions) Upstream() (fullName string, number uint64) {
	for _, cause := range a.Causes() {
		if cause.UpstreamProject != "" {
			return cause.UpstreamProject, cause.UpstreamBuild
		}
	}
	return "", 0
}

// Stopping reports whether a stop, by anyone, has reached the build.
func (a Actions) Stopping() bool {
	isStop := func(c Cause) bool { return slices.Contains(stops, c.Class) }
	for _, action := range a {
		if action.Class == interruptedAction && slices.ContainsFunc(action.Causes, isStop) {
			return true
		}
	}
	return false
}
