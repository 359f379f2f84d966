package browser

import (
	"strings"
	"testing"
)

// controllerBinding edits a scope of which the form can show only a part.
func (d dashboard) controllerBinding(t *testing.T) {
	const route = "/rolebindings/builders"
	d.rest(t, "PUT", route, `{"apiVersion":"varroa.dev/v1alpha1","kind":"VarroaRoleBinding","metadata":{"name":"builders","labels":{"kept":"yes"}},
		"spec":{"roleRef":"viewer","subjects":[{"kind":"Group","name":"builders"}],"scope":{"namespaces":["team-pay"],
		"controllerSelector":{"matchLabels":{"tier":"dev"},"matchExpressions":[{"key":"region","operator":"In","values":["eu"]}]}}}}`)

	b := d.operator(t)
	b.visit("/bindings/builders")
	b.await("main", "These must match too")
	b.fill("labels", "tier")
	b.press("main", "Save")
	b.await("main", "Write each label as key=value")
	b.fill("labels", "tier = prod")
	b.fill("namespaces", "team-pay\nteam-web")
	b.press("main", "Save")
	b.await("body", "Saved builders")
	saved := strings.Join(strings.Fields(d.rest(t, "GET", route, "")), "")
	for _, part := range []string{`"kept":"yes"`, `"namespaces":["team-pay","team-web"]`, `"matchLabels":{"tier":"prod"}`, `"key":"region"`, `"values":["eu"]`} {
		if !strings.Contains(saved, part) {
			t.Errorf("%s is missing from %s", part, saved)
		}
	}
}

func (d dashboard) refusedDownload(t *testing.T) {
	b := d.operator(t)
	b.visit("/runs/" + d.Release)
	b.press("main", "Download dist/sbom.json")
	b.await("#toast", "NOT_CONFIGURED", "--blobs-mode")
}
