//go:build kube

package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	inline      = "{jenkinsPermissions: [hudson.model.Hudson.Read]}"
	euFederated = "eu federated Federated"
	usFederated = "us federated Federated"
	// The names that other programs rely on are spelt out here.
	fromLabel     = "varroa.dev/federated-from"
	inlineCopy    = "varroa-fed-varroarole-"
	warningPrefix = `msg="rbac federation warning" error="cluster eu: `
)

func grant(role, user string) string {
	return fmt.Sprintf("{roleRef: %s, subjects: [{kind: User, name: %s}]}", role, user)
}

// federated makes a role and a binding of one name for ann, and returns the binding's copy.
func (r rig) federated(name string) string {
	r.t.Helper()
	r.core.put(roles, name, inline)
	r.core.put(bindings, name, grant(name, "ann"))
	r.awaitHives(bindings, name, euFederated, usFederated)
	return r.awaitCopies(r.eu, name, "ann")[0].GetName()
}

// awaitCopies waits until the copies of a role's bindings grant exactly these users, in order.
func (r rig) awaitCopies(s site, role string, want ...string) []unstructured.Unstructured {
	r.t.Helper()
	var list unstructured.UnstructuredList
	r.eventually(func() error {
		list.SetGroupVersionKind(groupVersion.WithKind("JenkinsRoleBindingList"))
		err := s.api.List(context.Background(), &list, kube.MatchingLabels{fromLabel: role})
		var got []string
		for _, u := range list.Items {
			o, _ := decode(&u)
			for _, subject := range o.GetJenkinsRoleBinding().GetSubjects() {
				got = append(got, subject.Name)
			}
		}
		slices.Sort(got)
		return errors.Join(err, expect(fmt.Sprint(got), fmt.Sprint(want)))
	})
	return list.Items
}

func (r rig) awaitRoleCopy(s site, name string, permissions ...string) (u *unstructured.Unstructured) {
	r.t.Helper()
	r.eventually(func() (err error) {
		if u, err = s.get(jenkinsRoles, name); len(permissions) == 0 {
			return expect(apierrors.IsNotFound(err), true)
		}
		got, _, _ := unstructured.NestedStringSlice(u.Object, "spec", "permissions")
		return errors.Join(err, expect(fmt.Sprint(got), fmt.Sprint(permissions)))
	})
	return u
}

func copies(t *testing.T, r rig) {
	long := strings.Repeat("long.", 50) + "one"
	r.core.put(jenkinsRoles, "twin", "{permissions: [by.ref]}")
	r.core.put(roles, "twin", "{jenkinsPermissions: [in.line]}")
	r.core.put(roles, "by-ref", "{jenkinsRoleRef: twin}")
	r.core.put(roles, long, inline)
	for name, role := range map[string]string{"one": "twin", "two": "twin", "three": "by-ref", long: long} {
		r.core.put(bindings, name, grant(role, "ann"))
		r.awaitHives(bindings, name, euFederated, usFederated)
	}
	r.awaitRoleCopy(r.eu, inlineCopy+"twin", "in.line")
	role := r.awaitRoleCopy(r.us, "varroa-fed-jenkinsrole-twin", "by.ref")
	shared := r.awaitCopies(r.eu, "twin", "ann")[0]
	r.must(errors.Join(expect(role.GetAnnotations()["varroa.dev/federated-roles"], "by-ref"), expect(role.GetLabels()[fromLabel], "by-ref"),
		expect(shared.GetAnnotations()["varroa.dev/federated-bindings"], "one,two")))
	r.must(contains(r.core.MustKubectl("", "get", "varroarolebinding", "one", "-o", "jsonpath={.status.federation}"), `"state":"federated"`))

	r.core.remove(bindings, "two")
	r.core.patch(bindings, "one", `{"spec": {"scope": {"namespaces": ["ci"], "controllerSelector": {"matchLabels": {"tier": "production"}}}}}`)
	r.awaitHives(bindings, "one", euFederated, usFederated)
	narrowed := r.awaitCopies(r.eu, "twin", "ann")[0]
	r.must(expect(fmt.Sprint(narrowed.Object["spec"]), "map[controllerScope:map[controllerSelector:map[matchLabels:map[tier:production]] namespaces:[ci]] "+
		"jenkinsScope:map[type:Global] roleRef:varroa-fed-varroarole-twin subjects:[map[kind:User name:ann]]]"))
	if narrowed.GetName() == shared.GetName() {
		t.Errorf("a new scope kept the name %s", shared.GetName())
	}

	r.eu.patch(jenkinsBindings, narrowed.GetName(), `{"metadata": {"labels": {"theirs": "kept"}}, "spec": {"subjects": [{"kind": "User", "name": "eve"}]}}`)
	r.must(expect(r.awaitCopies(r.eu, "twin", "ann")[0].GetLabels()["theirs"], "kept"))
	r.core.put(jenkinsRoles, "twin", "{permissions: [changed]}")
	r.awaitRoleCopy(r.us, "varroa-fed-jenkinsrole-twin", "changed")
	r.core.remove(bindings, "three")
	r.awaitRoleCopy(r.us, "varroa-fed-jenkinsrole-twin")
}

func skips(_ *testing.T, r rig) {
	r.federated("skipped")
	r.core.put(jenkinsRoles, "item-role", "{roleType: Item, permissions: [hudson.model.Item.Read]}")
	granted := grant("skipped", "ann")
	for reason, specs := range map[string][2]string{
		"NoSubjects":           {inline, "{roleRef: skipped}"},
		"TenantScope":          {inline, "{roleRef: skipped, subjects: [{kind: User, name: ann}], scope: {tenants: [{name: search}]}}"},
		"RoleNotFound":         {inline, grant("nothing", "ann")},
		"NoJenkinsProjection":  {"{apiRules: [{resources: [audit], verbs: [read]}]}", granted},
		"JenkinsRoleNotFound":  {"{jenkinsRoleRef: nothing}", granted},
		"NonGlobalJenkinsRole": {"{jenkinsRoleRef: item-role}", granted},
		"ReservedRole":         {"{jenkinsRoleRef: varroa-system-operator}", granted},
	} {
		r.core.put(roles, "skipped", specs[0])
		r.core.put(bindings, "skipped", specs[1])
		r.awaitHives(bindings, "skipped", "eu skipped "+reason, "us skipped "+reason)
		r.awaitCopies(r.us, "skipped")
		r.awaitRoleCopy(r.us, inlineCopy+"skipped")
		r.federated("skipped")
	}
}

func collisions(_ *testing.T, r rig) {
	r.eu.put(jenkinsRoles, inlineCopy+"clash", "{permissions: [theirs]}")
	r.core.put(roles, "clash", inline)
	r.core.put(bindings, "clash", grant("clash", "ann"))
	r.awaitHives(bindings, "clash", "eu failed JenkinsRoleCollision", usFederated)
	r.awaitCopies(r.eu, "clash")
	r.awaitRoleCopy(r.eu, inlineCopy+"clash", "theirs")

	name := r.awaitCopies(r.us, "clash", "ann")[0].GetName()
	r.eu.put(jenkinsBindings, name, grant("theirs", "eve"))
	r.eu.remove(jenkinsRoles, inlineCopy+"clash")
	r.awaitHives(bindings, "clash", "eu failed JenkinsRoleBindingCollision", usFederated)
	r.eu.remove(jenkinsBindings, name)
	r.awaitHives(bindings, "clash", euFederated, usFederated)

	// The role passes into other hands while the binding names it.
	r.eu.patch(jenkinsRoles, inlineCopy+"clash", `{"metadata": {"labels": null}, "spec": {"permissions": ["theirs"]}}`)
	r.awaitCopies(r.eu, "clash")
	r.core.remove(bindings, "clash")
	r.awaitRoleCopy(r.us, inlineCopy+"clash")
	r.awaitPasses()
	r.awaitRoleCopy(r.eu, inlineCopy+"clash", "theirs")
}

func refusedWrites(_ *testing.T, r rig) {
	restore := r.eu.deny("create", resourceOf(jenkinsRoles))
	r.core.put(roles, "denied", inline)
	r.core.put(bindings, "denied", grant("denied", "ann"))
	before := r.awaitHives(bindings, "denied", "eu failed JenkinsRoleWriteFailed", usFederated)
	r.must(contains(before.Federation[0].Message, "is forbidden"))
	r.awaitLog(warningPrefix + "create JenkinsRole " + inlineCopy + "denied")
	r.awaitCopies(r.eu, "denied")
	// Each pass fails again, also in a later second.
	r.eventually(func() error {
		return expect(time.Now().UTC().Format(time.RFC3339) > before.Federation[0].LastTransitionTime, true)
	})
	r.awaitPasses()
	r.must(expect(r.awaitHives(bindings, "denied", "eu failed JenkinsRoleWriteFailed", usFederated).Federation[0], before.Federation[0]))
	restore()
	after := r.awaitHives(bindings, "denied", euFederated, usFederated)
	r.must(errors.Join(expect(after.Federation[1], before.Federation[1]), expect(after.Federation[0].LastTransitionTime > before.Federation[0].LastTransitionTime, true)))

	restore = r.eu.deny("create", resourceOf(jenkinsBindings))
	r.core.put(bindings, "denied", grant("denied", "bob"))
	r.awaitHives(bindings, "denied", "eu failed JenkinsRoleBindingWriteFailed", usFederated)
	r.awaitCopies(r.eu, "denied")
	restore()
	r.awaitHives(bindings, "denied", euFederated, usFederated)

	restore = r.eu.deny("list", resourceOf(jenkinsBindings))
	r.awaitHives(bindings, "denied", "eu failed HiveUnavailable", usFederated)
	r.awaitCopies(r.eu, "denied", "bob")
	restore()
	r.awaitHives(bindings, "denied", euFederated, usFederated)
}

func staleBindings(_ *testing.T, r rig) {
	const stale = "eu failed StaleJenkinsRoleBindingDeleteFailed"
	renamed, _, unmarked, orphan := r.federated("renamed"), r.federated("emptied"), r.federated("unmarked"), r.federated("orphan")
	restore := r.eu.deny("delete", resourceOf(jenkinsBindings))
	r.core.put(bindings, "renamed", grant("renamed", "bob"))
	r.must(contains(r.awaitHives(bindings, "renamed", stale, usFederated).Federation[0].Message, renamed))
	r.awaitCopies(r.eu, "renamed", "ann", "bob")
	r.core.put(bindings, "emptied", "{roleRef: emptied}")
	r.awaitHives(bindings, "emptied", stale, "us skipped NoSubjects")

	r.core.put(bindings, "heir", grant("unmarked", "bob"))
	r.core.remove(bindings, "unmarked")
	r.awaitLog(warningPrefix + "delete orphaned JenkinsRoleBinding " + unmarked)
	r.awaitHives(bindings, "heir", euFederated, usFederated)
	r.eu.patch(jenkinsBindings, unmarked, `{"metadata": {"annotations": null}}`)
	r.awaitHives(bindings, "heir", stale, usFederated)
	r.core.remove(bindings, "orphan")
	r.awaitLog(warningPrefix + "delete orphaned JenkinsRoleBinding " + orphan)

	r.eu.patch(jenkinsBindings, renamed, `{"metadata": {"finalizers": ["example.com/keep"]}}`)
	restore()
	r.awaitHives(bindings, "emptied", "eu skipped NoSubjects", "us skipped NoSubjects")
	r.awaitHives(bindings, "heir", euFederated, usFederated)
	r.awaitCopies(r.eu, "orphan")
	r.eventually(func() error {
		return contains(r.awaitHives(bindings, "renamed", stale, usFederated).Federation[0].Message, "a finalizer keeps it")
	})
	r.eu.patch(jenkinsBindings, renamed, `{"metadata": {"finalizers": null}}`)
	r.awaitHives(bindings, "renamed", euFederated, usFederated)
	r.awaitCopies(r.eu, "renamed", "bob")
}

const staleRole = "eu failed StaleJenkinsRoleDeleteFailed"

func staleRoles(_ *testing.T, r rig) {
	for _, name := range []string{"repointed", "unbound", "deleted"} {
		r.federated(name)
	}
	r.must(expect(r.awaitHives(roles, "repointed").ObservedGeneration, 0))
	restore := r.eu.deny("delete", resourceOf(jenkinsRoles))
	r.core.put(roles, "repointed", "{jenkinsRoleRef: varroa-viewer}")
	s := r.awaitHives(roles, "repointed", staleRole)
	r.must(errors.Join(contains(s.Federation[0].Message, inlineCopy+"repointed"), contains(s.Federation[0].Message, "is forbidden"), expect(s.ObservedGeneration, 2)))
	r.awaitHives(bindings, "repointed", euFederated, usFederated)

	r.core.remove(bindings, "unbound")
	r.awaitHives(roles, "unbound", staleRole)
	r.eu.patch(jenkinsRoles, inlineCopy+"unbound", `{"metadata": {"annotations": null}}`)
	r.core.remove(roles, "deleted")
	r.awaitLog(warningPrefix + "delete orphaned JenkinsRole " + inlineCopy + "deleted")
	r.awaitPasses()
	r.awaitHives(roles, "unbound", staleRole)

	r.leave("eu")
	r.awaitHives(roles, "unbound")
	r.join("eu", r.eu.kubeconfig)
	r.awaitHives(roles, "unbound", staleRole)
	restore()
	for _, name := range []string{"repointed", "unbound", "deleted"} {
		r.awaitRoleCopy(r.eu, inlineCopy+name)
	}
	r.awaitHives(roles, "repointed")
	r.awaitHives(roles, "unbound")
}

// invalidEdits leaves the hives with what the recorder still enforces, through a restart too.
func invalidEdits(_ *testing.T, r rig) {
	r.federated("typo")
	uid := r.awaitCopies(r.eu, "typo", "ann")[0].GetUID()
	r.core.put(bindings, "typo", "{roleRef: typo, subjects: [{kind: User, name: bob}], scope: {namespaces: []}}")
	r.awaitReady(bindings, "typo", "False InvalidArgument", "namespaces")
	r.must(expect(r.operator.Stop(), 0))
	r.operator.Start()
	r.federated("after-typo")
	u, err := r.core.get(bindings, "typo")
	r.must(errors.Join(err, expect(statusOf(u).ObservedGeneration, 1), expect(r.awaitCopies(r.eu, "typo", "ann")[0].GetUID(), uid)))
	r.core.put(bindings, "typo", grant("typo", "bob"))
	r.awaitCopies(r.eu, "typo", "bob")
}
