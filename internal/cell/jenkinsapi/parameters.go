package jenkinsapi

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// RunParameter is the parameter that ties a build to its run, in a job that declares it.
const RunParameter = "VARROA_RUN_ID"

// delayParameter is the quiet period of a request for a build, whether or not the job declares it too.
const delayParameter = "delay"

var timeDuration = regexp.MustCompile(`^\s*[+-]?\d{1,15}\s*(secs?)?\s*$`)

// Parameter is the definition of one of a job's parameters.
type Parameter struct {
	// Type is the simple name of its class.
	Name, Type string
	// Choices is a list of strings in a choice parameter. A plugin's type may have anything there.
	Choices json.RawMessage
}

// Check refuses a value that Jenkins would misread, drop, or answer with a bare 500. A plugin's type takes any.
func (p Parameter) Check(value string) error {
	switch p.Type {
	case "BooleanParameterDefinition":
		// Jenkins reads all else as false, so DRY_RUN=1 would be no dry run.
		if lower := strings.ToLower(value); lower != "true" && lower != "false" {
			return fmt.Errorf("the parameter %q must be true or false, not %.64q", p.Name, value)
		}
	case "ChoiceParameterDefinition":
		var choices []string
		if json.Unmarshal(p.Choices, &choices) == nil && !slices.Contains(choices, value) {
			return fmt.Errorf("the parameter %q has no choice %.64q; it has %q", p.Name, value, choices)
		}
	case "FileParameterDefinition":
		return fmt.Errorf("the parameter %q is a file, which a trigger cannot carry", p.Name)
	}
	if p.Name == delayParameter && !timeDuration.MatchString(value) {
		return fmt.Errorf("the parameter %q is also the quiet period to Jenkins, which takes only a time such as 0 or 5sec; "+
			"rename it in the job", p.Name)
	}
	return nil
}

// Parameters returns those that the job declares. Jenkins drops any other without a word. It is nil only for a job
// that is not parameterized, and empty after parameters([]).
func (j Job) Parameters() []Parameter {
	for _, property := range j.Property {
		if property.ParameterDefinitions != nil {
			return property.ParameterDefinitions
		}
	}
	return nil
}

// Parameter returns the definition of a name, if the job declares it.
func (j Job) Parameter(name string) (p Parameter, declared bool) {
	for _, p := range j.Parameters() {
		if p.Name == name {
			return p, true
		}
	}
	return Parameter{}, false
}
