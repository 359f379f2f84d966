package limits

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Bounds of runs and triggers.
const (
	// Parameters bounds a run's parameters, and ParameterBytes their names and values together.
	Parameters     = 256
	ParameterBytes = 64 << 10
	// SummaryBytes is where a summary is cut.
	SummaryBytes = 512
	// Artifacts bounds a run's artifacts, and ArtifactBytes each one, as S3 bounds one PUT.
	Artifacts     = 1000
	ArtifactBytes = 5 << 30
	// PendingOfJob and PendingOfTenant bound the runs that no cell has claimed yet.
	PendingOfJob    = 1000
	PendingOfTenant = 10_000
	// Schedules bounds the upstream triggers of one cell, and Subscribers those on one producer.
	Schedules   = 10_000
	Subscribers = 1000
	// ScheduleBytes bounds the names in the upstream triggers of one cell, together.
	ScheduleBytes = 2 << 20
	// Depth is how many runs may lie above a run in a chain of triggers.
	Depth = 32

	// BuildWait bounds a wait for a run, and BuildWarning is when the waiter is warned.
	BuildWait    = 24 * time.Hour
	BuildWarning = 10 * time.Minute
	// EdgeMemory is how long a dependency shows its last run.
	EdgeMemory = 30 * 24 * time.Hour
)

// CheckTrigger checks the form of a trigger, but for its request key.
func CheckTrigger(req *pb.TriggerRunRequest) *pb.Refusal {
	return refusal.First(
		CheckTenant(req.Caller),
		CheckOptional("owner", req.Owner, Name),
		CheckJob(req.Job),
		CheckOptional("trigger key", req.TriggerKey, Name),
		CheckOptional("upstream run id", req.Upstream, Name),
		CheckParameters(req.Parameters),
		checkWithin("a trigger", req.Awaiting.GetWithin()),
	)
}

// CheckParameters checks a run's parameters. A value may be empty, or have several lines.
func CheckParameters(parameters []*pb.Parameter) *pb.Refusal {
	if len(parameters) > Parameters {
		return refusal.Invalid("the run has %d parameters; the limit is %d", len(parameters), Parameters)
	}
	size, seen := 0, map[string]bool{}
	for _, p := range parameters {
		name, value := p.GetName(), p.GetValue()
		if r := CheckLine("name of a parameter", name, Name); r != nil {
			return r
		}
		switch {
		case seen[name]:
			return refusal.Invalid("the parameter %q is given twice", name)
		case !utf8.ValidString(value) || strings.Contains(value, "\x00"):
			return refusal.Invalid("the value of the parameter %q is not UTF-8 text", name)
		}
		seen[name], size = true, size+len(name)+len(value)
	}
	if size > ParameterBytes {
		return refusal.Invalid("the parameters have %d bytes in all; the limit is %d", size, ParameterBytes)
	}
	return nil
}

// CheckSchedules checks the upstream triggers of one cell.
func CheckSchedules(triggers []*pb.UpstreamTrigger) *pb.Refusal {
	if len(triggers) > Schedules {
		return refusal.Invalid("the cell declares %d upstream triggers; the limit is %d", len(triggers), Schedules)
	}
	type job struct{ tenant, path string }
	declared, subscribers, size := map[job]bool{}, map[job]int{}, 0
	for _, t := range triggers {
		subscriber, producer := job{t.GetTenant(), t.GetJob()}, job{t.GetUpstreamTenant(), t.GetUpstreamJob()}
		if r := refusal.First(
			CheckLine("tenant", subscriber.tenant, Name), CheckJob(subscriber.path), CheckLine("upstream tenant", producer.tenant, Name), CheckJob(producer.path),
		); r != nil {
			return r
		}
		size += len(t.Tenant) + len(t.Job) + len(t.UpstreamTenant) + len(t.UpstreamJob)
		switch subscribers[producer]++; {
		case size > ScheduleBytes:
			return refusal.Invalid("the names in the cell's upstream triggers pass the limit of %d MiB", ScheduleBytes>>20)
		case t.Result < 0 || t.Result > pb.RunResult_RUN_RESULT_FAILURE:
			return refusal.Invalid("the threshold of job %s must be SUCCESS, UNSTABLE or FAILURE", t.Job)
		case declared[subscriber]:
			return refusal.Invalid("job %s of tenant %s declares two upstream triggers; a job may have one", t.Job, t.Tenant)
		case subscribers[producer] > Subscribers:
			return refusal.Invalid("the cell has passed its limit of %d triggers on job %s", Subscribers, t.UpstreamJob)
		}
		declared[subscriber] = true
	}
	return nil
}

// CheckArtifactPath refuses a path that could lead out of a folder, on any system.
func CheckArtifactPath(path string) *pb.Refusal {
	if r := CheckLine("artifact path", path, Path); r != nil {
		return r
	}
	for segment := range strings.SplitSeq(strings.ReplaceAll(path, `\`, "/"), "/") {
		if segment == "" || segment == "." || segment == ".." {
			return refusal.Invalid(`the artifact path %q is absolute, or has a part that is empty, "." or ".."`, path)
		}
	}
	return nil
}

// CheckArtifacts checks the artifacts of one run.
func CheckArtifacts(artifacts ...*pb.Artifact) *pb.Refusal {
	if len(artifacts) > Artifacts {
		return refusal.Invalid("the run has %d artifacts; the limit is %d", len(artifacts), Artifacts)
	}
	seen := map[string]bool{}
	for _, a := range artifacts {
		if r := CheckArtifactPath(a.GetPath()); r != nil {
			return r
		}
		switch {
		case seen[a.Path]:
			return refusal.Invalid("the artifact %q is given twice", a.Path)
		case a.Size > ArtifactBytes:
			return refusal.Invalid("the artifact %q has %d bytes; the limit is 5 GiB", a.Path, a.Size)
		case len(a.Sha256) != 64 || strings.Trim(a.Sha256, "0123456789abcdef") != "":
			return refusal.Invalid("the SHA-256 of the artifact %q is not 64 lower-case hex digits", a.Path)
		}
		seen[a.Path] = true
	}
	return nil
}

// Summary returns the first line of text that is not blank, cut to SummaryBytes.
func Summary(text string) string {
	text = strings.TrimSpace(text)
	if end := strings.IndexAny(text, "\n\r\u0085\u2028\u2029"); end >= 0 {
		text = text[:end]
	}
	return OneLine(text, SummaryBytes)
}

// OneLine makes text valid UTF-8 with spaces for control characters, and cuts it to at most limit
// bytes, between characters.
func OneLine(text string, limit int) string {
	text = strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text))
	if len(text) <= limit {
		return text
	}
	for !utf8.RuneStart(text[limit]) {
		limit--
	}
	return strings.TrimSpace(text[:limit])
}
