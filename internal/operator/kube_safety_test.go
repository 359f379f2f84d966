//go:build kube

package operator

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/object"
	"github.com/varroa-fleet/recorder/internal/operator/kubetest"
	testcluster "github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func manifestOf(kind pb.Kind, name, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: %s\n", groupVersion, object.KindName(kind), name, spec)
}

func (r rig) expectHeld(kind pb.Kind, name string, want bool) {
	r.t.Helper()
	_, err := r.admin.Object(r.t.Context(), kind, name)
	if err != nil && !errors.Is(err, client.ErrNotFound) || want != (err == nil) {
		r.t.Fatalf("%s: got %v, want it in the recorder: %t", key{kind, name}, err, want)
	}
}

func slippedLimits(t *testing.T, r rig) {
	with := func(field string) string {
		return "{roleRef: admin, subjects: [{kind: User, name: eve}], " + field + "}"
	}
	slips := []struct {
		kind pb.Kind
		spec string
		// empty means that the API server takes it, and leaves the refusal to the operator.
		empty bool
	}{
		{kind: bindings, spec: with("scope: null")},
		{kind: bindings, spec: with("scoep: {namespaces: [ci]}")},
		{kind: bindings, spec: with("") + "\nscope: {namespaces: [ci]}"},
		{kind: bindings, spec: "{roleRef: admin, subjects: [{kind: User, name: eve, scope: {namespaces: [ci]}}]}"},
		{kind: bindings, spec: with("scope: {tenant: [{name: a}]}")},
		{kind: bindings, spec: with("scope: {tenants: null}")},
		{kind: bindings, spec: with("scope: {tenants: [{name: a, job: [lint]}]}")},
		{kind: bindings, spec: with("scope: {tenants: [{name: a, jobs: null}]}")},
		{kind: bindings, spec: with("scope: {tenants: [{name: a, locks: null}]}")},
		{kind: bindings, spec: with("scope: {namespaces: [ci], controllerSelector: null}")},
		{kind: bindings, spec: with("scope: {controllerSelector: {tier: test}}")},
		{kind: bindings, spec: with("scope: {controllerSelector: {matchLabels: {a: b, tier: null}}}")},
		{kind: bindings, spec: with("scope: {}"), empty: true},
		{kind: bindings, spec: with("scope: {tenants: [{name: a, locks: []}]}"), empty: true},
		{kind: jenkinsBindings, spec: with("controllerScope: null")},
		{kind: jenkinsBindings, spec: with("controllerScope: {namespace: [ci]}")},
		{kind: jenkinsBindings, spec: with("jenkinsScope: null")},
		{kind: jenkinsBindings, spec: with("jenkinsScope: {typ: Folder, foldr: a}")},
		{kind: jenkinsRoles, spec: "{roletype: Item, permissions: [hudson.model.Item.Read]}"},
		{kind: placements, spec: "{instance: null}"},
		{kind: placements, spec: "{tenants: [{name: a, stanby: true}]}"},
		{kind: teams, spec: "{locks: {policy: [{locks: [a], maxHold: 1h}]}}"},
		{kind: teams, spec: "{locks: {policies: [{locks: [a], maxhold: 1h}]}}"},
		{kind: teams, spec: "{locks: {policies: [{locks: [a], freeOnExpiry: null}]}}"},
		{kind: teams, spec: "{locks: {policies: [{locks: [a], modes: []}]}}", empty: true},
	}
	for way, command := range map[string][]string{"create": {"create"}, "apply": {"apply"}, "ssa": {"apply", "--server-side"}} {
		var documents []string
		for i, slip := range slips {
			documents = append(documents, manifestOf(slip.kind, fmt.Sprintf("slip-%s-%d", way, i), slip.spec))
		}
		_, said := r.core.Kubectl(strings.Join(documents, "---\n"), append(command, "--validate=false", "-f", "-")...)
		r.must(contains(fmt.Sprint(said), "a field is blank or unknown"))
		for i, slip := range slips {
			name := fmt.Sprintf("slip-%s-%d", way, i)
			if _, err := r.core.get(slip.kind, name); err != nil {
				continue
			}
			// Only a client-side apply hides a blank field from the server.
			if !slip.empty && (way != "apply" || !strings.Contains(slip.spec, "null")) {
				t.Errorf("the server took %s from %s", slip.spec, way)
			}
			r.awaitReady(slip.kind, name, "False InvalidArgument", "")
			r.expectHeld(slip.kind, name, false)
			r.core.remove(slip.kind, name)
		}
	}

	apply := func(field string) { r.core.MustKubectl(manifestOf(bindings, "robot", with(field)), "apply", "-f", "-") }
	expectLocks := func(want string) {
		held, err := r.admin.Object(t.Context(), bindings, "robot")
		var locks []string
		for _, tenant := range held.GetVarroaRoleBinding().GetTenants() {
			locks = append(locks, tenant.Locks...)
		}
		r.must(errors.Join(err, expect(strings.Join(locks, ","), want)))
	}
	apply("scope: {tenants: [{name: a, locks: [test-*]}]}")
	r.awaitReady(bindings, "robot", "True Applied", "")
	apply("scope: null")
	r.awaitReady(bindings, "robot", "False InvalidArgument", "spec.scope")
	expectLocks("test-*")
	// To leave the field out is meant, and changes only the annotation.
	apply("")
	r.awaitReady(bindings, "robot", "True Applied", "")
	expectLocks("")
	r.core.remove(bindings, "robot")
}

// runningPod has a pod hold each lock, for a run named after the cell and the lock.
func (r rig) runningPod(cell string, locks ...string) (c *client.Client, remove func()) {
	r.t.Helper()
	pod := r.core.newPod(cell)
	c = r.cell(coreName, cell, string(pod.UID))
	for _, lock := range locks {
		_, err := c.Acquire(r.t.Context(), lock, client.Run(cell+"-"+lock), client.Detached(), client.TTL(time.Hour))
		r.must(err)
	}
	return c, func() { r.must(r.core.api.Delete(r.t.Context(), pod)) }
}

func (r rig) interrupt(run string) {
	r.t.Helper()
	_, err := r.admin.InterruptRun(r.t.Context(), run)
	r.must(err)
}

func fencing(t *testing.T, r rig) {
	c, remove := r.runningPod("lost", "a", "b", "c")
	r.interrupt("lost-a")
	remove()
	r.recorder.AwaitLock("lost", "a")
	r.must(expect(errors.Is(c.Heartbeat(t.Context()), client.ErrFenced), true))
	r.recorder.ExpectLock("lost", "b", "held lost-b")

	r.must(expect(r.operator.Stop(), 0))
	r.interrupt("lost-b")
	r.operator.Start()
	r.recorder.AwaitLock("lost", "b")
	r.recorder.ExpectLock("lost", "c", "held lost-c")
	r.interrupt("lost-c")
	r.recorder.AwaitLock("lost", "c")

	// A hold that is still attended waits for its lease, and holds up no other instance.
	c, remove = r.runningPod("attended")
	_, err := c.Acquire(t.Context(), "a", client.Run("attended"), client.TTL(time.Hour))
	r.must(err)
	r.interrupt("attended")
	remove()
	r.awaitLog(`msg="waiting to confirm an instance gone" cell=attended`)
	r.outlive(r.core, "beside-attended")
	r.recorder.ExpectLock("attended", "a", "releasing attended")
}

// apart returns a rig for a new core, with an operator of its own and no hive.
func (r rig) apart(server *kubetest.Server) rig {
	r.core = newCore(r.t, server)
	r.operator = r.newOperator()
	return r
}

func (r rig) awaitLeft(want string) {
	r.t.Helper()
	r.eventually(func() error {
		report, err := r.core.Kubectl("", "get", "configmap", "varroa-operator", "-n", namespace, "-o", "jsonpath={.data.left}")
		return errors.Join(err, contains(report, want))
	})
}

func objectsInUse(t *testing.T, r rig) {
	r.runningPod("busy", "a")
	r.core.remove(placements, "busy")
	r.awaitLeft("Placement busy: the operator will try again: deleting busy would stop")
	r.must(expect(r.operatorMetric(`varroa_operator_objects_left{reason="in_use"}`), 1))
	r.core.put(teams, "unhindered", "{}")
	r.awaitReady(teams, "unhindered", "True Applied", "")
	r.core.remove(teams, "unhindered")
	r.awaitDeleted(teams, "unhindered")
	r.expectHeld(placements, "busy", true)
	r.interrupt("busy-a")
	r.awaitDeleted(placements, "busy")
}

func anotherCore(t *testing.T, old rig) {
	old.core.put(teams, "inherited", "{}")
	old.awaitReady(teams, "inherited", "True Applied", "")
	old.federated("inherited")
	old.federated("moving")
	old.must(expect(old.operator.Stop(), 0))
	defer old.operator.Start()

	r := old.apart(kubetest.Start(t))
	r.join("eu", r.eu.kubeconfig)
	r.operator.Start()
	r.awaitLeft("Team inherited: it was not seen in this Kubernetes cluster. Apply it here to keep it, or run: varroactl delete team inherited")
	r.awaitLog("copies whose originals were not seen on this core")

	// What is applied here is this cluster's from then on.
	r.core.put(roles, "moving", inline)
	r.core.put(bindings, "moving", grant("moving", "bob"))
	r.awaitCopies(r.eu, "moving", "bob")
	r.awaitReady(bindings, "moving", "True Applied", "")
	r.core.remove(bindings, "moving")
	r.awaitDeleted(bindings, "moving")
	r.awaitCopies(r.eu, "moving")

	// A CRD takes its objects with it, in Kubernetes alone.
	r.core.put(bindings, "swept", grant("moving", "cat"))
	r.awaitCopies(r.eu, "moving", "cat")
	r.awaitReady(bindings, "swept", "True Applied", "")
	r.core.MustKubectl("", "delete", "-f", crdsDir+"varroarolebindings.yaml")
	r.awaitLog("leave hive eu as it is")
	r.core.MustKubectl("", "create", "-f", crdsDir+"varroarolebindings.yaml")
	r.awaitLeft("VarroaRoleBinding swept: it was not seen")
	r.awaitPasses()
	r.expectHeld(bindings, "swept", true)
	r.awaitCopies(r.eu, "moving", "cat")

	r.expectHeld(teams, "inherited", true)
	r.awaitCopies(r.eu, "inherited", "ann")
	r.awaitRoleCopy(r.eu, inlineCopy+"inherited", "hudson.model.Hudson.Read")
	r.must(expect(r.operatorMetric(`varroa_operator_federation_copies_left{cluster="eu"}`) > 0, true))
	r.must(expect(r.operator.Stop(), 0))
	r.must(r.admin.Delete(t.Context(), bindings, "swept"))

	r.leave("eu")
	heldBack(t, r)
}

// heldBack takes over a core that has no operator, so that it needs no API server of its own. In format 1 a
// binding cannot limit locks, and an instance cannot be fenced apart from its locks.
func heldBack(t *testing.T, r rig) {
	r.recorder = testcluster.NewSecure(t, 1, "--max-format", "1").StartAll()
	r.admin = r.recorder.Client(client.Config{})
	r.operator = r.newOperator()
	r.operator.Start()
	r.core.put(bindings, "too-new", "{roleRef: admin, scope: {tenants: [{name: a, locks: [b]}]}}")
	r.awaitReady(bindings, "too-new", "False UpgradePending", "UPGRADE_PENDING")
	r.core.put(teams, "pooled", "{locks: {pools: [{name: p, size: 2}]}}")
	r.awaitReady(teams, "pooled", "False UpgradePending", "UPGRADE_PENDING")
	r.expectHeld(teams, "pooled", false)
	r.core.put(teams, "pooled", "{locks: {pools: []}}")
	r.awaitReady(teams, "pooled", "True Applied", "")
	_, remove := r.runningPod("lost", "a")
	remove()
	r.awaitLog(`msg="waiting to confirm an instance gone" cell=lost`)
	r.recorder.ExpectLock("lost", "a", "held lost-a")
	r.interrupt("lost-a")
	r.recorder.AwaitLock("lost", "a")
}
