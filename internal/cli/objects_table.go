package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/object"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func objectTable(kind pb.Kind, objects ...*pb.Object) prose {
	header, cells := []string{"NAMESPACES", "JOB-EXPORTS", "LOCK-EXPORTS"}, teamCells
	switch kind {
	case pb.Kind_KIND_PLACEMENT:
		header, cells = []string{"GENERATION", "CLUSTER", "NAMESPACE", "INSTANCE", "TENANTS"}, placementCells
	case pb.Kind_KIND_VARROA_ROLE:
		header, cells = []string{"RULES", "JENKINS", "HIVES-FAILED", "MANAGER"}, varroaRoleCells
	case pb.Kind_KIND_VARROA_ROLE_BINDING:
		header, cells = []string{"ROLE", "SUBJECTS", "SCOPE", "HIVES-FEDERATED",
			"HIVES-SKIPPED", "HIVES-FAILED", "MANAGER"}, varroaBindingCells
	case pb.Kind_KIND_JENKINS_ROLE:
		header, cells = []string{"TYPE", "PERMISSIONS", "MANAGER"}, jenkinsRoleCells
	case pb.Kind_KIND_JENKINS_ROLE_BINDING:
		header, cells = []string{"ROLE", "SUBJECTS", "CONTROLLERS", "JENKINS-SCOPE", "MANAGER"}, jenkinsBindingCells
	default:
	}
	rows := [][]string{append(append([]string{"NAME"}, header...), "UPDATED")}
	for _, o := range objects {
		rows = append(rows, append(append([]string{o.Name}, cells(o)...), age(o.Updated.AsTime(), time.Now())))
	}
	return table(rows...)
}

func teamCells(o *pb.Object) []string {
	var jobs, locks []string
	for _, export := range o.GetTeam().GetExports() {
		if locks = append(locks, export.Locks...); export.Job != "" {
			jobs = append(jobs, export.Job)
		}
	}
	return []string{few(o.GetTeam().GetNamespaces()), few(jobs), few(locks)}
}

func placementCells(o *pb.Object) []string {
	p := o.GetPlacement()
	var tenants []string
	for _, t := range p.GetTenants() {
		switch {
		case t.Standby:
			tenants = append(tenants, t.Name+"(standby)")
		case t.Slots > 1:
			tenants = append(tenants, fmt.Sprintf("%s(%d/%d)", t.Name, t.Slot, t.Slots))
		default:
			tenants = append(tenants, t.Name)
		}
	}
	return []string{strconv.FormatUint(p.GetGeneration(), 10), cmp.Or(p.GetCluster(), "core"),
		p.GetNamespace(), p.GetInstance(), few(tenants)}
}

// few keeps a list short enough for a table's cell.
func few(items []string) string {
	const most = 4
	if len(items) <= most {
		return strings.Join(items, ",")
	}
	return fmt.Sprintf("%s,+%d", strings.Join(items[:most-1], ","), len(items)-most+1)
}

func varroaRoleCells(o *pb.Object) []string {
	role := o.GetVarroaRole()
	var rules []string
	for _, rule := range role.GetApiRules() {
		for _, resource := range rule.Resources {
			rules = append(rules, resource+":"+strings.Join(rule.Verbs, "+"))
		}
	}
	jenkins := cmp.Or(role.GetJenkinsRoleRef(), permissionsCell(role.GetJenkinsPermissions()))
	return []string{few(rules), jenkins, hivesCell(o, pb.FederationState_FEDERATION_STATE_FAILED), o.Manager}
}

func varroaBindingCells(o *pb.Object) []string {
	b := o.GetVarroaRoleBinding()
	tenants := view.Each(b.GetTenants(), func(t *pb.TenantScope) string { return "tenant:" + t.Name })
	return []string{
		b.GetRoleRef(), subjectsCell(b.GetSubjects()), cmp.Or(few(tenants), controllersCell(b.GetControllers())),
		hivesCell(o, pb.FederationState_FEDERATION_STATE_FEDERATED), hivesCell(o, pb.FederationState_FEDERATION_STATE_SKIPPED),
		hivesCell(o, pb.FederationState_FEDERATION_STATE_FAILED), o.Manager,
	}
}

func jenkinsRoleCells(o *pb.Object) []string {
	role := o.GetJenkinsRole()
	roleType := cmp.Or(role.GetRoleType(), pb.JenkinsRoleType_JENKINS_ROLE_TYPE_GLOBAL)
	return []string{capitalized(view.Word(roleType, "JENKINS_ROLE_TYPE_")), permissionsCell(role.GetPermissions()), o.Manager}
}

func jenkinsBindingCells(o *pb.Object) []string {
	b := o.GetJenkinsRoleBinding()
	in, where := b.GetJenkinsScope(), "Global"
	switch {
	case in.GetFolder() != "":
		propagate := cmp.Or(in.GetPropagate(), pb.Propagation_PROPAGATION_NONE)
		where = fmt.Sprintf("Folder:%s(%s)", in.GetFolder(), capitalized(view.Word(propagate, "PROPAGATION_")))
	case in.GetPattern() != "":
		where = "Pattern:" + in.GetPattern()
	}
	return []string{b.GetRoleRef(), subjectsCell(b.GetSubjects()), controllersCell(b.GetControllers()), where, o.Manager}
}

func capitalized(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

// hivesCell is empty for an object that has no report from any hive.
func hivesCell(o *pb.Object, state pb.FederationState) string {
	if len(o.GetStatus().GetFederation()) == 0 {
		return ""
	}
	return strconv.Itoa(object.Hives(o, state))
}

func permissionsCell(ids []string) string {
	return few(view.Each(ids, func(id string) string { return strings.TrimPrefix(id, "hudson.model.") }))
}

func subjectsCell(subjects []*pb.Subject) string {
	return few(view.Each(subjects, func(s *pb.Subject) string { return view.Word(s.Kind, "SUBJECT_KIND_") + ":" + s.Name }))
}

func controllersCell(controllers *pb.ControllerScope) string {
	parts := view.Each(controllers.GetNamespaces(), func(namespace string) string { return "namespace:" + namespace })
	labels := controllers.GetSelector().GetMatchLabels()
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		parts = append(parts, key+"="+labels[key])
	}
	for _, r := range controllers.GetSelector().GetMatchExpressions() {
		part := r.Key
		if len(r.Values) > 0 {
			part += "=" + strings.Join(r.Values, "|")
		}
		switch r.Operator {
		case pb.LabelOperator_LABEL_OPERATOR_NOT_IN, pb.LabelOperator_LABEL_OPERATOR_DOES_NOT_EXIST:
			part = "!" + part
		default:
		}
		parts = append(parts, part)
	}
	return cmp.Or(few(parts), "all")
}
