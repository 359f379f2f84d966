package jenkinsrbac

import (
	"fmt"
	"slices"

	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// definition is a JenkinsRole, or the jenkinsPermissions of a VarroaRole, in the terms of JCasC.
type definition struct {
	source      *pb.Object
	section     section
	permissions []permission
	warnings    []string
}

func define(o *pb.Object) *definition {
	d := &definition{source: o, section: global}
	switch o.GetJenkinsRole().GetRoleType() {
	case pb.JenkinsRoleType_JENKINS_ROLE_TYPE_ITEM:
		d.section = items
	case pb.JenkinsRoleType_JENKINS_ROLE_TYPE_AGENT:
		d.section = agents
	default:
	}
	for _, text := range sorted(slices.Concat(o.GetJenkinsRole().GetPermissions(), o.GetVarroaRole().GetJenkinsPermissions())) {
		p, named := parsePermission(text)
		f, known := p.fact()
		switch {
		case !named:
			d.warn(text, "has no known name in JCasC and is left out; check its spelling, or write a plugin's permission as Group/Name")
			continue
		case slices.Contains(retired, p):
			d.warn(text, "is left out: role-strategy gives it to administrators alone")
			continue
		case !known:
			d.warn(text, "is not known and is passed on as it is; Jenkins drops it unless a plugin has it")
		case !f.fits(d.section) && p != administer:
			d.warn(text, fmt.Sprintf("does not apply to %s and is left out; grant it with a Global role", d.section))
			continue
		}
		d.permissions = append(d.permissions, p)
	}
	return d
}

func (d *definition) warn(permission, problem string) {
	d.warnings = append(d.warnings, fmt.Sprintf("%s: the permission %q %s", object.Describe(d.source), permission, problem))
}

// fits reports whether a role of a section can hold the permission. One that is not known may.
func (f fact) fits(s section) bool { return s == global || f.on == s || f.on == "" }

// within returns the permissions that have a meaning in a section. On items or agents Administer is
// spelt out, so that no plugin that asks for it there takes the subject for an administrator.
func (d *definition) within(s section) []permission {
	var held []permission
	for _, p := range d.permissions {
		if f, _ := p.fact(); f.fits(s) {
			held = append(held, p)
		}
	}
	if s != global && slices.Contains(d.permissions, administer) {
		for _, f := range facts {
			if f.on == s && f.impliedBy == administer {
				held = append(held, f.name)
			}
		}
	}
	return sorted(held)
}

// Warnings names the permissions of a role that will not reach Jenkins, or may not.
func Warnings(role *pb.Object) []string { return define(role).warnings }

// sorted returns a sorted copy without duplicates.
func sorted[T ~string](values []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}
