package testjenkins

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Type is the class of a parameter's definition.
type Type string

// The types of Jenkins's core, and one of a plugin.
const (
	String   Type = "StringParameterDefinition"
	Text     Type = "TextParameterDefinition"
	Password Type = "PasswordParameterDefinition"
	Boolean  Type = "BooleanParameterDefinition"
	Choice   Type = "ChoiceParameterDefinition"
	File     Type = "FileParameterDefinition"
	// Run takes the name of a build, such as "job#1".
	Run Type = "RunParameterDefinition"
	// OfPlugin takes any text, and has a field "choices" that is no list.
	OfPlugin Type = "PluginParameterDefinition"
)

// Parameter is the definition of one parameter.
type Parameter struct {
	Name    string
	Type    Type
	Choices []string
}

// Declare replaces a job's parameters. With none, it does what parameters([]) does.
func (s *Server) Declare(fullName string, parameters ...Parameter) {
	defer s.lock()()
	s.jobs[fullName].parameters = append([]Parameter{}, parameters...)
}

var timeDuration = regexp.MustCompile(`^\s*[+-]?\d+\s*(secs?)?\s*$`)

// read returns the values that a build would get, or false where Jenkins throws an exception.
func (j *job) read(form url.Values) (values map[string]string, ok bool) {
	// Stapler takes this one for the quiet period, even if the job declares it.
	if form.Has("delay") && !timeDuration.MatchString(form.Get("delay")) {
		return nil, false
	}
	values = map[string]string{}
	for _, p := range j.parameters {
		value, given := form.Get(p.Name), form.Has(p.Name)
		switch {
		case p.Type == File:
			continue // it comes only in a multipart form
		case len(form[p.Name]) > 1:
			return nil, false
		case p.Type == Boolean:
			value = strconv.FormatBool(strings.EqualFold(value, "true"))
		case p.Type == Choice && !given:
			value = p.Choices[0]
		case p.Type == Choice && !slices.Contains(p.Choices, value):
			return nil, false
		case p.Type == Run && given && !strings.Contains(value, "#"):
			return nil, false
		}
		values[p.Name] = value
	}
	return values, true
}

func (j *job) showProperties() []object {
	properties := []object{{"_class": "jenkins.model.BuildDiscarderProperty"}}
	if j.parameters == nil {
		return properties
	}
	definitions := []object{}
	for _, p := range j.parameters {
		definition := object{"name": p.Name, "type": p.Type}
		switch p.Type {
		case Choice:
			definition["choices"] = p.Choices
		case OfPlugin:
			definition["choices"] = map[string]string{"value": "label"}
		default:
		}
		definitions = append(definitions, definition)
	}
	return append(properties, object{"parameterDefinitions": definitions})
}

func (j *job) showValues(values map[string]string) object {
	shown := []object{}
	for name, value := range values {
		parameter := object{"name": name, "value": value}
		if j.declares(name, Boolean) {
			parameter["value"] = value == "true"
		} else if j.declares(name, Password) {
			delete(parameter, "value")
		}
		shown = append(shown, parameter)
	}
	return object{"_class": "hudson.model.ParametersAction", "parameters": shown}
}

// declares also works for a job that has been deleted.
func (j *job) declares(name string, t Type) bool {
	return j != nil && slices.ContainsFunc(j.parameters, func(p Parameter) bool { return p.Name == name && p.Type == t })
}
