package jobfile

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/manifest"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Exec is what the exec driver does for a job.
type Exec struct {
	// Command is empty if the job has neither a command nor a script.
	Command []string
	// Artifacts are globs within the workspace.
	Artifacts []string
	// Parameters, unless nil, has all that a caller may set, with their defaults.
	Parameters map[string]string
	// Timeout is 0 for none.
	Timeout time.Duration
	// UnstableStatus is the exit status that means UNSTABLE, or 0.
	UnstableStatus int
}

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// reserved variables say who a build is, or choose the code that it runs.
	reserved = regexp.MustCompile(`^((VARROA|LD|DYLD|BASH)_.*|PATH|HOME|PWD|IFS|SHELL|SHELLOPTS|BASHOPTS|PS4|GCONV_PATH|GLIBC_TUNABLES)$`)
	// risky variables steer well-known tools, so a job must ask for them by name.
	risky = regexp.MustCompile(`^((GIT|SSH|SSL|OPENSSL|CURL|NODE|JAVA|JDK|AWS|XDG|LC|DOCKER|HELM|PIP|MALLOC|CGO)_.*|(PYTHON|PERL|RUBY|LUA).*|` +
		`.*(PATH|_HOME|_OPTS|_OPTIONS|_BUNDLE|FLAGS|CONFIG|ASKPASS|PAGER)|(?i:.*_proxy|npm_config_.*)|` +
		`GO(ROOT|ENV|PROXY|TOOLCHAIN)|TMPDIR|ZDOTDIR|EDITOR|VISUAL|MAKEFILES|WGETRC|HOSTALIASES|CC|CXX)$`)
)

func parseExec(entry manifest.Value) (Exec, error) {
	var script string
	var fields struct {
		Command        []string          `json:"command"`
		Artifacts      []string          `json:"artifacts"`
		Parameters     map[string]string `json:"parameters"`
		Timeout        string            `json:"timeout"`
		UnstableStatus uint32            `json:"unstableStatus"`
	}
	v := entry.Field("exec")
	if err := cmp.Or(manifest.Decode(v, &fields), manifest.Decode(entry.Field("definition").Field("script"), &script)); err != nil {
		return Exec{}, err
	}
	e := Exec{Command: fields.Command, Artifacts: fields.Artifacts, Parameters: fields.Parameters, UnstableStatus: int(fields.UnstableStatus)}
	if len(e.Command) == 0 && script != "" {
		e.Command = []string{"/bin/sh", "-e", "-c", "--", script}
	}
	if fields.Timeout != "" {
		if e.Timeout, _ = limits.ParseDuration(fields.Timeout); e.Timeout <= 0 {
			return Exec{}, v.Field("timeout").Errorf("%.64q is no duration, such as 90s or 2h", fields.Timeout)
		}
	}
	if fields.UnstableStatus > 255 {
		return Exec{}, v.Field("unstableStatus").Errorf("an exit status is at most 255")
	}
	for _, glob := range e.Artifacts {
		if r := limits.CheckArtifactPath(glob); r != nil {
			return Exec{}, v.Field("artifacts").Errorf("%s", r.Message)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.Parameters)) {
		if err := checkVariable(name); err != nil {
			return Exec{}, v.Field("parameters").Errorf("%v", err)
		}
	}
	return e, nil
}

func checkVariable(name string) error {
	switch {
	case !variableName.MatchString(name):
		return fmt.Errorf("the parameter %.64q cannot be a variable; use letters, digits and _", name)
	case reserved.MatchString(name):
		return fmt.Errorf("no parameter may set the variable %.64s", name)
	}
	return nil
}

// Variables returns a run's parameters and the job's defaults as NAME=value, or says which
// parameter the job does not take.
func (e Exec) Variables(parameters []*pb.Parameter) ([]string, error) {
	values := map[string]string{}
	maps.Copy(values, e.Parameters)
	for _, p := range parameters {
		if err := checkVariable(p.Name); err != nil {
			return nil, err
		}
		if _, declared := e.Parameters[p.Name]; !declared && (e.Parameters != nil || risky.MatchString(p.Name)) {
			return nil, fmt.Errorf("the job does not take the parameter %s; its owner can declare it under exec.parameters", p.Name)
		}
		values[p.Name] = p.Value
	}
	var variables []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		variables = append(variables, name+"="+values[name])
	}
	return variables, nil
}
