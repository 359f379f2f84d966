package testjenkins

import "slices"

// Cause is one reason for which a build was started.
type Cause struct {
	class, job string
	build      uint64
}

// ByUser is the cause of a person's click, and of a call of the remote API.
func ByUser() Cause { return Cause{class: "hudson.model.Cause$UserIdCause"} }

// ByBuildStep is the cause that the core build step gives.
func ByBuildStep(fullName string, number uint64) Cause {
	return Cause{"org.jenkinsci.plugins.workflow.support.steps.build.BuildUpstreamCause", fullName, number}
}

// ByUpstreamTrigger is the cause that Jenkins's own triggers give, whichever of the two jobs declares them.
func ByUpstreamTrigger(fullName string, number uint64) Cause {
	return Cause{"hudson.model.Cause$UpstreamCause", fullName, number}
}

// ByRebuild returns the causes that the Rebuilder plugin gives. It copies those of the original.
func ByRebuild(fullName string, original Build) []Cause {
	copied := slices.DeleteFunc(slices.Clone(original.Causes), func(c Cause) bool { return c == ByUser() })
	return append(copied, ByUser(), Cause{"com.sonyericsson.rebuild.RebuildCause", fullName, original.Number})
}

// ByReplay returns the causes of a replay, which copies none.
func ByReplay() []Cause {
	return []Cause{ByUser(), {class: "org.jenkinsci.plugins.workflow.cps.replay.ReplayCause"}}
}

// Interruption is the class of a cause for which a build or one of its steps was interrupted.
type Interruption string

// Jenkins lists both kinds with the build.
const (
	// Stopped is a stop, from a person or from the remote API.
	Stopped Interruption = "jenkins.model.CauseOfInterruption$UserInterruption"
	// TimedOut is that of a timeout step, which the build may catch.
	TimedOut Interruption = "org.jenkinsci.plugins.workflow.steps.TimeoutStepExecution$ExceededTimeout"
)

func showCauses(causes []Cause) object {
	shown := []object{}
	for _, c := range causes {
		cause := object{"_class": c.class}
		if c.job != "" {
			cause["upstreamProject"], cause["upstreamBuild"] = c.job, c.build
		}
		shown = append(shown, cause)
	}
	return object{"_class": "hudson.model.CauseAction", "causes": shown}
}

// showInterruptions gives an action whose field has the same name as that of the causes.
func showInterruptions(interruptions []Interruption) object {
	if len(interruptions) == 0 {
		return object{}
	}
	shown := []object{}
	for _, class := range slices.Compact(slices.Clone(interruptions)) {
		shown = append(shown, object{"_class": class})
	}
	return object{"_class": "jenkins.model.InterruptedBuildAction", "causes": shown}
}
