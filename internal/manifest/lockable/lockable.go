// Package lockable turns the JCasC of Jenkins's Lockable Resources plugin into pools.
//
// The plugin's labels may overlap freely, but a lock is in only one pool. So resources that are joined by shared
// labels form one pool, each label becomes LABEL: "true", and a selector picks what the label did.
package lockable

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Result is what a file's resources become.
type Result struct {
	// Pools may pass the limits on the size of a member, a pool or a Team, so validate the Team that gets them.
	Pools        []*pb.Pool
	Labels       []Label
	Reservations []Reservation
	// Warnings name whatever else was left out or changed.
	Warnings []string
}

// Label is one of the plugin's labels, and how to ask for the same locks.
type Label struct {
	Name, Pool string
	// Selector is empty if the label stands for the whole pool.
	Selector string
}

// Reservation is a lock that the file has reserved. A manifest cannot say so.
type Reservation struct{ Lock, Note string }

// report gathers warnings, each once.
type report struct {
	warnings []string
	seen     map[string]bool
}

func (r *report) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !r.seen[warning] {
		r.seen[warning] = true
		r.warnings = append(r.warnings, warning)
	}
}

func quoted(text string) string { return fmt.Sprintf("%.300q", written(text)) }

// Import reads every lockableResourcesManager section of a file's documents.
func Import(documents []manifest.Value) (Result, error) {
	im := importer{report: &report{seen: make(map[string]bool)}}
	resources, err := read(documents, im.report)
	if err != nil {
		return Result{}, err
	}
	if resources = im.usable(resources); len(resources) == 0 {
		return Result{}, fmt.Errorf("the name of each resource has a ${VARIABLE}; %s", putTheValue)
	}
	taken := im.rename(resources)
	for _, g := range groupByLabels(resources) {
		im.addPool(g, taken)
	}
	im.result.Warnings = im.warnings
	return im.result, nil
}

const putTheValue = "put its value in its place"

type importer struct {
	*report
	result Result
	// locks and keys have our name for each of the plugin's resources and labels.
	locks, keys map[string]string
}

// usable drops the resources and labels that are given twice, or whose names only Jenkins knows.
func (im *importer) usable(all []resource) (resources []resource) {
	seen := make(map[string]bool)
	for _, r := range all {
		switch {
		case hasVariable(r.name):
			im.warnf("the resource %s is left out: its name has a variable; %s", quoted(r.name), putTheValue)
		case seen[r.name]:
			im.warnf("the second resource named %s is left out, as in the plugin", quoted(r.name))
		default:
			seen[r.name] = true
			has := make(map[string]bool)
			r.labels = slices.DeleteFunc(r.labels, func(label string) bool {
				if hasVariable(label) {
					im.warnf("the label %s of %s is left out: it has a variable; %s", quoted(label), quoted(r.name), putTheValue)
				}
				twice := has[label]
				has[label] = true
				return twice || hasVariable(label)
			})
			resources = append(resources, r)
		}
	}
	return resources
}

// rename chooses the names of locks and labels, and returns those of the locks.
func (im *importer) rename(resources []resource) nameSet {
	var names, labels []string
	for _, r := range resources {
		names, labels = append(names, r.name), append(labels, r.labels...)
	}
	slices.Sort(labels)
	labels = slices.Compact(labels)
	taken := nameSet{}
	im.locks, im.keys = taken.rename(names, lockName), nameSet{}.rename(labels, labelKey)
	for _, name := range names {
		if im.locks[name] != name {
			im.warnf("the resource %s is renamed %q, since no member can have its name", quoted(name), im.locks[name])
		}
	}
	for _, label := range labels {
		if im.keys[label] != label {
			im.warnf("the label %s is renamed %q, since no selector could name it", quoted(label), im.keys[label])
		}
	}
	return taken
}

func (im *importer) addPool(g *group, taken nameSet) {
	name, wholeLabel := g.name(taken)
	pool := &pb.Pool{Name: taken.take(name)}
	for _, r := range g.resources {
		pool.Members = append(pool.Members, im.member(r))
		im.noteState(r)
	}
	im.result.Pools = append(im.result.Pools, pool)
	for _, label := range g.labels {
		equal := Label{Name: label, Pool: pool.Name}
		if label != wholeLabel {
			equal.Selector = im.keys[label]
		}
		im.result.Labels = append(im.result.Labels, equal)
	}
}

func (im *importer) member(r resource) *pb.PoolMember {
	m := &pb.PoolMember{Name: im.locks[r.name], Labels: map[string]string{}, Properties: map[string]string{}}
	for _, label := range r.labels {
		m.Labels[im.keys[label]] = "true"
	}
	for _, p := range r.properties {
		if _, twice := m.Properties[p.name]; twice {
			im.warnf("the earlier property %s of %s is left out: the plugin gives a build the last", quoted(p.name), quoted(r.name))
		}
		if problem := addProperty(m, p); problem != "" {
			im.warnf("the property %s of %s is left out: %s", quoted(p.name), quoted(r.name), problem)
		}
	}
	if hasVariable(r.description) {
		im.warnf("the description of %s keeps its variable as text", quoted(r.name))
	}
	m.Description = strings.TrimSpace(strings.ReplaceAll(written(r.description), "\r\n", "\n"))
	if problem := flawOf(m); m.Description != "" && problem != "" {
		im.warnf("the description of %s is left out: %s", quoted(r.name), problem)
		m.Description = ""
	}
	return m
}

// addProperty gives a member a property, or says why it cannot have it.
func addProperty(m *pb.PoolMember, p property) (problem string) {
	if hasVariable(p.name + p.value) {
		return "it has a variable; unless that is a secret, " + putTheValue
	}
	m.Properties[p.name] = p.value
	if problem = flawOf(m); problem != "" {
		delete(m.Properties, p.name)
	}
	return problem
}

func flawOf(m *pb.PoolMember) string {
	if flaw := object.CheckMember(m); flaw != nil {
		return flaw.Problem
	}
	return ""
}

// noteState reports what the plugin keeps beside a resource, and the recorder with a hold.
func (im *importer) noteState(r resource) {
	by, note := oneLine(r.reservedBy), oneLine(r.note)
	switch {
	case by != "":
		text := strings.TrimSuffix(by+": "+note, ": ")
		im.result.Reservations = append(im.result.Reservations, Reservation{im.locks[r.name], clip(text, limits.Note)})
	case note != "":
		im.warnf("the note %s of %s is left out: only a hold, a reservation or a freeze has one", quoted(note), quoted(r.name))
	}
}

func oneLine(text string) string {
	isGap := func(c rune) bool { return c == ' ' || !unicode.IsPrint(c) }
	return strings.Join(strings.FieldsFunc(written(text), isGap), " ")
}
