package builds

import (
	"maps"
	"testing"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi"
	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi/testjenkins"
)

var typedParameters = []testjenkins.Parameter{
	{Name: "DRY_RUN", Type: testjenkins.Boolean},
	{Name: "env", Type: testjenkins.Choice, Choices: []string{"test", "prod"}},
	{Name: "notes", Type: testjenkins.Text},
	{Name: "secret", Type: testjenkins.Password},
	{Name: "bundle", Type: testjenkins.File},
	{Name: "base", Type: testjenkins.Run},
	{Name: "region", Type: testjenkins.OfPlugin},
	{Name: "delay", Type: testjenkins.String},
	{Name: jenkinsapi.RunParameter, Type: testjenkins.String},
}

func TestValuesThatJenkinsWouldMisread(t *testing.T) {
	for parameter, reason := range map[string]string{
		"DRY_RUN=1":  `INVALID_ARGUMENT: the parameter "DRY_RUN" must be true or false, not "1"`,
		"DRY_RUN=":   `INVALID_ARGUMENT: the parameter "DRY_RUN" must be true or false, not ""`,
		"env=Prod":   `INVALID_ARGUMENT: the parameter "env" has no choice "Prod"; it has ["test" "prod"]`,
		"bundle=abc": `INVALID_ARGUMENT: the parameter "bundle" is a file`,
		"delay=soon": `INVALID_ARGUMENT: the parameter "delay" is also the quiet period`,
		"base=7":     "it may have refused the value of a parameter",
	} {
		t.Run(parameter, func(t *testing.T) {
			f := jenkinsFixture(t)
			f.ci.Declare(f.tagged, typedParameters...)
			f.start("a")
			id := f.trigger("tagged", parameter)
			f.until("an outcome", func() bool { return f.run(id).State == completed || f.ci.Waiting() > 0 })
			if f.ci.Waiting() > 0 {
				t.Fatal("a build was queued")
			}
			f.ends(id, "TRIGGER_FAILED", reason)
		})
	}
}

// A pipeline passes on all its own parameters with "params: params".
func TestTypedParametersArriveAndTheCallersRunIDDoesNot(t *testing.T) {
	f := jenkinsFixture(t)
	f.ci.Declare(f.tagged, typedParameters...)
	f.start("a")
	id := f.building("tagged", "DRY_RUN=True", "env=prod", "notes=a\nb", "secret=s", "base=seed#1", "region=eu", "delay=2sec",
		"VARROA_RUN_ID=the-callers")
	want := map[string]string{
		"DRY_RUN": "true", "env": "prod", "notes": "a\nb", "secret": "s", "base": "seed#1", "region": "eu", "delay": "2sec",
		"VARROA_RUN_ID": id,
	}
	if got := f.build(f.tagged, 1).Parameters; !maps.Equal(got, want) {
		t.Fatalf("the build got %q", got)
	}
	f.building("plain", "VARROA_RUN_ID=the-callers")
}

func TestAJobWithAnEmptyListOfParametersStarts(t *testing.T) {
	f := jenkinsFixture(t)
	f.ci.Declare(f.plain)
	f.start("a")
	f.building("plain")
}

func TestARunIDParameterThatCannotCarryTheID(t *testing.T) {
	f := jenkinsFixture(t)
	f.ci.Declare(f.tagged, testjenkins.Parameter{Name: jenkinsapi.RunParameter, Type: testjenkins.Choice, Choices: []string{""}})
	f.start("a")
	f.ends(f.trigger("tagged"), "TRIGGER_FAILED", "must declare VARROA_RUN_ID as a string parameter")
}
