package lockable

import (
	"errors"
	"regexp"
	"strings"

	"github.com/varroa-fleet/recorder/internal/manifest"
)

const section = "lockableResourcesManager"

// resource is one of the plugin's declaredResources. Its texts have had their variables expanded.
type resource struct {
	name, description string
	labels            []string
	properties        []property
	reservedBy, note  string
}

type property struct{ name, value string }

// reader gathers the resources of a file. Like JCasC, it takes the names of fields in any case.
type reader struct {
	*report
	sections  int
	resources []resource
	// templated is set inside a Helm chart's configScripts, which Helm renders before Jenkins reads them.
	templated bool
}

func read(documents []manifest.Value, report *report) ([]resource, error) {
	r := reader{report: report}
	for _, document := range documents {
		if err := r.search(document); err != nil {
			return nil, err
		}
	}
	switch {
	case r.sections == 0:
		return nil, errors.New("it has no unclassified." + section + "; give the JCasC file that has the resources")
	case len(r.resources) == 0:
		return nil, errors.New("its " + section + " declares no resources")
	}
	return r.resources, nil
}

// search finds JCasC in a document: at its top, in the values of the Jenkins Helm chart, or in ConfigMaps.
func (r *reader) search(document manifest.Value) error {
	items, _ := document.Field("items").List() // only a Kubernetes List has them
	for _, v := range append(items, document) {
		if err := errors.Join(r.root(v), r.embedded(v.Field("data"), false), r.chart(v)); err != nil {
			return err
		}
	}
	return nil
}

// chart looks at any depth, since the chart may be part of another, or of a HelmRelease.
func (r *reader) chart(v manifest.Value) error {
	for key, child := range v.Fields() {
		var err error
		if key == "configScripts" {
			err = r.embedded(child, true)
		} else {
			err = r.chart(child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var mentionsSection = regexp.MustCompile(`(?im)^[^#\n]*` + section + `["']?\s*:`)

// embedded reads those files of a mapping that have the section. The others need not be YAML.
func (r *reader) embedded(files manifest.Value, templated bool) error {
	r.templated = templated
	defer func() { r.templated = false }()
	for _, file := range files.Fields() {
		if text, _ := file.Text(); !mentionsSection.MatchString(text) {
			continue
		}
		documents, err := file.Embedded()
		if err != nil {
			return err
		}
		for _, document := range documents {
			if err := r.root(document); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) root(document manifest.Value) error {
	for category, settings := range document.Fields() {
		for key, manager := range settings.Fields() {
			if strings.EqualFold(category, "unclassified") && strings.EqualFold(key, section) {
				if err := r.manager(manager); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (r *reader) manager(v manifest.Value) error {
	r.sections++
	if text, isScalar := v.Text(); !v.IsMapping() && (text != "" || !isScalar) {
		return v.Errorf("expected a mapping with declaredResources")
	}
	for key, field := range v.Fields() {
		text, isScalar := field.Text()
		switch strings.ToLower(key) {
		case "declaredresources", "resources":
			if err := forEach(field, r.resource); err != nil {
				return err
			}
		case "allowephemeralresources":
			if !strings.EqualFold(text, "true") {
				r.warnf("the setting %s is left out: a tenant can always take a lock that no pool lists", key)
			}
		default:
			if isOff := isScalar && (text == "" || text == "false"); !isOff {
				r.warnf("the setting %.64q is left out: it has no equal", key)
			}
		}
	}
	return nil
}

func forEach(list manifest.Value, do func(manifest.Value) error) error {
	items, err := list.List()
	for i := 0; err == nil && i < len(items); i++ {
		err = do(items[i])
	}
	return err
}

func (r *reader) resource(v manifest.Value) (err error) {
	var found resource
	var unknown []string
	for key, field := range v.Fields() {
		switch strings.ToLower(key) {
		case "name":
			found.name, err = r.text(field)
		case "description":
			found.description, err = r.text(field)
		case "reservedby":
			found.reservedBy, err = r.text(field)
		case "note":
			found.note, err = r.text(field)
		case "labels", "labelsaslist":
			err = r.labels(field, &found)
		case "properties":
			err = forEach(field, func(item manifest.Value) error { return r.property(item, &found) })
		default:
			unknown = append(unknown, key)
		}
		if err != nil {
			return err
		}
	}
	if strings.TrimSpace(found.name) == "" {
		return v.Errorf("the resource has no name; write it as name: NAME")
	}
	for _, key := range unknown {
		r.warnf("the field %.64q of %s is left out", key, quoted(found.name))
	}
	r.resources = append(r.resources, found)
	return nil
}

func (r *reader) labels(v manifest.Value, into *resource) error {
	add := func(v manifest.Value) error {
		text, err := r.text(v)
		// The plugin splits at Java's \s, which is ASCII only.
		isSpace := func(c rune) bool { return strings.ContainsRune(" \t\n\v\f\r", c) }
		into.labels = append(into.labels, strings.FieldsFunc(text, isSpace)...)
		return err
	}
	if _, isScalar := v.Text(); isScalar || v.IsMapping() {
		return add(v)
	}
	return forEach(v, add)
}

func (r *reader) property(v manifest.Value, into *resource) (err error) {
	var found property
	for key, field := range v.Fields() {
		switch strings.ToLower(key) {
		case "name":
			found.name, err = r.text(field)
		case "value":
			found.value, err = r.text(field)
		default:
			err = field.Errorf("a property has only a name and a value")
		}
		if err != nil {
			return err
		}
	}
	if strings.TrimSpace(found.name) == "" {
		return v.Errorf("the property has no name; write it as {name: NAME, value: VALUE}")
	}
	into.properties = append(into.properties, found)
	return nil
}

func (r *reader) text(v manifest.Value) (string, error) {
	text, isScalar := v.Text()
	switch {
	case !isScalar:
		return "", v.Errorf("expected text, but found a list or a mapping")
	case r.templated && strings.Contains(text, "{{"):
		return "", v.Errorf(`it has a {{ template }}; import the output of "helm template" instead`)
	case strings.Contains(text, unresolved):
		return "", v.Errorf("it has a NUL character")
	}
	return r.expand(text), nil
}
