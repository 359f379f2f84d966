package lockable

import (
	"errors"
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
	resources []resource
	// templated is set inside a Helm chart's configScripts, which Helm renders before Jenkins reads them.
	templated bool
}

func read(documents []manifest.Value, report *report) ([]resource, error) {
	sections, err := manifest.Settings(documents, "unclassified", section)
	if err != nil {
		return nil, err
	}
	r := reader{report: report}
	for _, s := range sections {
		r.templated = s.Templated
		if err := r.manager(s.Value); err != nil {
			return nil, err
		}
	}
	switch {
	case len(sections) == 0:
		return nil, errors.New("it has no unclassified." + section + "; give the JCasC file that has the resources")
	case len(r.resources) == 0:
		return nil, errors.New("its " + section + " declares no resources")
	}
	return r.resources, nil
}

func (r *reader) manager(v manifest.Value) error {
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
		return "", v.Errorf("%s", manifest.TemplateAdvice)
	case strings.Contains(text, unresolved):
		return "", v.Errorf("it has a NUL character")
	}
	return r.expand(text), nil
}
