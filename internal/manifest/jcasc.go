package manifest

import (
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Setting is one setting of Jenkins's Configuration as Code (JCasC), such as jenkins.authorizationStrategy.
type Setting struct {
	Value
	// Templated is set within a Helm chart's values, which Helm renders before Jenkins reads them.
	Templated bool
	// Bundle is the same for settings that one Jenkins surely loads together: the files of one ConfigMap,
	// or one chart's configScripts.
	Bundle string
}

// Settings finds category.key wherever documents have JCasC: at their top, in ConfigMaps, or in the
// values of the Jenkins Helm chart. Like JCasC, it takes the names in any case.
func Settings(documents []Value, category, key string) ([]Setting, error) {
	s := settingSearch{category: category, key: key}
	s.mention = regexp.MustCompile(`(?im)^[^#\n]*` + regexp.QuoteMeta(key) + `["']?\s*:`)
	for _, document := range documents {
		items, _ := document.Field("items").List() // only a Kubernetes List has them
		for _, v := range append(items, document) {
			s.root(v, Setting{Bundle: v.Where()})
			if err := s.files(v.Field("data"), false); err != nil {
				return nil, err
			}
			if err := s.chart(v); err != nil {
				return nil, err
			}
		}
	}
	return s.found, nil
}

type settingSearch struct {
	category, key string
	mention       *regexp.Regexp
	found         []Setting
}

// root searches one document of JCasC.
func (s *settingSearch) root(document Value, in Setting) {
	for category, settings := range document.Fields() {
		for key, value := range settings.Fields() {
			if strings.EqualFold(category, s.category) && strings.EqualFold(key, s.key) {
				in.Value = value
				s.found = append(s.found, in)
			}
		}
	}
}

// files searches those texts of a mapping that mention the key. The others need not be YAML.
func (s *settingSearch) files(files Value, templated bool) error {
	for _, file := range files.Fields() {
		if text, _ := file.Text(); !s.mention.MatchString(text) {
			continue
		}
		documents, err := embedded(file, templated)
		if err != nil {
			return err
		}
		for _, document := range documents {
			s.root(document, Setting{Templated: templated, Bundle: files.Where()})
		}
	}
	return nil
}

// chart looks at any depth, since the chart may be part of another, of a HelmRelease or of an Application.
func (s *settingSearch) chart(v Value) error {
	before := len(s.found)
	if err := s.files(v.Field("configScripts"), true); err != nil {
		return err
	}
	// The chart has values of its own for a few settings of jenkins, and uses them unless a script has the same.
	if s.category == "jenkins" && strings.HasSuffix(v.path, "JCasC") && len(s.found) == before {
		return s.shorthand(v.Field(s.key))
	}
	for key, child := range v.Fields() {
		children := []Value{child}
		if text, _ := child.Text(); key == "values" && s.mention.MatchString(text) {
			var err error
			if children, err = embedded(child, false); err != nil {
				return err
			}
		} else if child.node.Kind == yaml.SequenceNode && key != "items" {
			children, _ = child.List()
		}
		for _, c := range children {
			if err := s.chart(c); err != nil {
				return err
			}
		}
	}
	return nil
}

// shorthand takes a value of the chart that holds the setting alone, as text.
func (s *settingSearch) shorthand(v Value) error {
	if _, isText := v.Text(); !isText {
		return v.Errorf("the Jenkins chart takes text here; write %s: |", s.key)
	}
	documents, err := embedded(v, true)
	for _, document := range documents {
		s.found = append(s.found, Setting{Value: document, Templated: true, Bundle: v.Where()})
	}
	return err
}

// embedded returns the documents of a text that holds a file.
func embedded(v Value, templated bool) ([]Value, error) {
	text, _ := v.Text()
	documents, err := Values(v.at.source+", the text of "+v.path, []byte(text))
	if err != nil && templated && strings.Contains(text, "{{") {
		err = fmt.Errorf("%w; %s", err, TemplateAdvice)
	}
	return documents, err
}

// TemplateAdvice is what to say of a Templated setting that uses a template.
const TemplateAdvice = `it has a {{ template }}; import the output of "helm template" instead`
