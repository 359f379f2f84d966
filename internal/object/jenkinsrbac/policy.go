// Package jenkinsrbac turns the roles and bindings of a cell into the configuration of Jenkins's
// role-strategy plugin, and answers what Jenkins would allow under it. It touches neither files
// nor the network.
package jenkinsrbac

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// DefaultMiteUser is the account in Jenkins that a mite is assumed to have.
const DefaultMiteUser = "varroa-mite"

// Policy is who may do what on the Jenkins of one cell.
type Policy struct {
	placement *pb.Object
	// bindings has those that give nothing here too, to explain a denial.
	bindings []*binding
	builtIns []role
	warnings []string
}

// CheckMiteUser refuses a name under which a mite could not hold its role alone.
func CheckMiteUser(name string) error {
	if r := limits.CheckLine("mite's Jenkins user", name, limits.Name); r != nil {
		return errors.New(r.GetMessage())
	}
	if strings.EqualFold(name, anonymous) {
		return fmt.Errorf("the mite's Jenkins user cannot be %s, whose permissions everyone has", anonymous)
	}
	return nil
}

// New returns the policy that objects give the cell of a Placement. The built-in roles need not be
// among them. Whatever they are, miteUser holds the mite's role, and a flawed one affects no other.
func New(placement *pb.Object, objects []*pb.Object, miteUser string) *Policy {
	p := &Policy{placement: placement}
	c := newCatalog(objects)
	for _, o := range object.BuiltIns() {
		if o.GetJenkinsRole() == nil {
			continue
		}
		mite := &binding{title: "the mite's own binding", definition: define(o), reach: reach{section: global}}
		mite.grant(nil)
		p.builtIns = append(p.builtIns, mite.roles...)
		if o.GetName() == object.MiteRole {
			mite.subjects = []*pb.Subject{{Kind: pb.SubjectKind_SUBJECT_KIND_USER, Name: miteUser}}
			p.bindings = append(p.bindings, mite)
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(c.objects), identity.compare) {
		switch o := c.objects[id]; id.kind {
		case pb.Kind_KIND_VARROA_ROLE_BINDING:
			p.addVarroaBinding(c, o)
		case pb.Kind_KIND_JENKINS_ROLE_BINDING:
			p.addJenkinsBinding(c, o)
		default:
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(c.used), identity.compare) {
		p.warnings = append(p.warnings, c.used[id].warnings...)
	}
	return p
}

// Warnings says what in the roles and bindings has less effect than its author meant.
func (p *Policy) Warnings() []string { return p.warnings }

func (p *Policy) addVarroaBinding(c *catalog, o *pb.Object) {
	spec := o.GetVarroaRoleBinding()
	b := &binding{source: o, subjects: spec.GetSubjects(), reach: reach{section: global}}
	varroaRole := c.objects[identity{pb.Kind_KIND_VARROA_ROLE, spec.GetRoleRef()}]
	quiet := false
	switch ref := varroaRole.GetVarroaRole().GetJenkinsRoleRef(); {
	case varroaRole == nil:
		b.broken = fmt.Sprintf("the VarroaRole %q does not exist", spec.GetRoleRef())
	case ref != "":
		b.lookUp(c, ref)
		if b.definition != nil && b.definition.section != global {
			b.definition, b.broken = nil, fmt.Sprintf("the JenkinsRole %q is not Global; bind it with a JenkinsRoleBinding", ref)
		}
	case len(varroaRole.GetVarroaRole().GetJenkinsPermissions()) > 0:
		b.definition = c.define(varroaRole)
	default:
		b.broken, quiet = object.Describe(varroaRole)+" has no jenkinsRoleRef and no jenkinsPermissions", true
	}
	if len(spec.GetTenants()) > 0 {
		b.elsewhere = "a tenants scope gives no Jenkins role"
	}
	if p.add(b, spec.GetControllers(), nil) && b.broken != "" && !quiet {
		p.warn(b, "grants nothing in Jenkins: "+b.broken)
	}
}

func (p *Policy) addJenkinsBinding(c *catalog, o *pb.Object) {
	spec := o.GetJenkinsRoleBinding()
	b := &binding{source: o, subjects: spec.GetSubjects()}
	b.lookUp(c, spec.GetRoleRef())
	b.aim(spec.GetJenkinsScope())
	if !p.add(b, spec.GetControllers(), spec.GetJenkinsScope()) {
		return
	}
	if b.broken != "" {
		p.warn(b, "grants nothing: "+b.broken)
	} else if b.reach.section == items && jobRead.grantedBy(b.roles[0].permissions) == "" {
		p.warn(b, "works only for subjects that get hudson.model.Item.Read on its items from another binding")
	}
}

// add reports whether the binding applies to this cell.
func (p *Policy) add(b *binding, controllers *pb.ControllerScope, scope *pb.JenkinsScope) bool {
	p.bindings = append(p.bindings, b)
	if !object.Selects(controllers, p.placement) {
		b.elsewhere = fmt.Sprintf("it does not select cell %q", p.placement.GetName())
	}
	// The recorder stores no invalid object, but a newer one may store what this version misreads.
	if err := object.Validate(b.source); err != nil {
		b.definition, b.broken = nil, err.Error()
	}
	if b.elsewhere == "" && b.broken == "" {
		b.grant(scope)
	}
	return b.elsewhere == ""
}

func (p *Policy) warn(b *binding, problem string) {
	p.warnings = append(p.warnings, object.Describe(b.source)+" "+problem)
}
