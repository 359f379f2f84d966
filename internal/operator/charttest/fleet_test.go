//go:build kube

package charttest

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/varroa-fleet/recorder/internal/operator/kubetest"
)

const placement = `
apiVersion: varroa.dev/v1alpha1
kind: Placement
metadata: {name: cell-a}
spec: {generation: 1, namespace: varroa, tenants: [{name: payments}]}
`

// Each program has to work for this lock to be granted: under the rendered RBAC, the operator runs the first
// init and brings the Placement to the nodes, and the mite reaches them through the gateway.
func TestABuildTakesALockThroughEveryRenderedProgram(t *testing.T) {
	t.Parallel()
	kube := kubetest.Start(t)
	in := newInstall(t, "--set", "exampleCell.enabled=true")
	in.startNodes(0, 1, 2)
	create(t, kube, restrictedNamespace("varroa"))
	create(t, kube, render(t, "--include-crds").text)
	awaitDefinitions(t, kube)
	in.awaitReady()

	// A kubeconfig stands in for the service account's token.
	pod := in.schedule(one[workload](in.release, "Deployment", "varroa-operator").pod(0))
	_, kubeconfig := kube.As("system:serviceaccount:varroa:" + pod.Spec.ServiceAccountName)
	operator := in.start(pod, "--kubeconfig="+kubeconfig)
	gateway := in.start(in.schedule(one[workload](in.release, "Deployment", "varroa-gateway").pod(0), "varroa-gateway.varroa.svc.cluster.local"))
	operator.awaitReady(t)
	gateway.awaitReady(t)
	_, err := operator.get("http", "metrics", "/metrics")
	must(t, err)
	create(t, kube, placement)
	create(t, kube, read(t, "examples/roles/cell-a.yaml"))

	cell := startCell(t, kube, in)
	eventually(t, func() error { return takeLock(in, cell) })
	if got := rows(t, in.admin()); len(got) != 1 || !strings.HasPrefix(got[0], "deploy ") {
		t.Errorf("the locks are %q", got)
	}
	eventually(t, func() error {
		roles, err := os.ReadFile(filepath.Join(in.volume(cell, "casc"), "varroa-roles.yaml"))
		for _, want := range []string{`user: "admin"`, `user: "varroa-build-payments"`, "Overall/SystemRead"} {
			if err == nil && !strings.Contains(string(roles), want) {
				err = fmt.Errorf("the roles lack %s:\n%s", want, roles)
			}
		}
		return err
	})
	if strings.Contains(operator.Log(), "forbidden") {
		t.Errorf("the operator lacks a right:\n%s", operator.Log())
	}
}

func startCell(t *testing.T, kube *kubetest.Server, in *install) *corev1.Pod {
	pod := one[workload](in.release, "StatefulSet", "cell-a").pod(0)
	pod.UID = types.UID(kube.MustKubectl(toYAML(t, pod), "create", "-f", "-", "-o", "jsonpath={.metadata.uid}"))
	var c certificate
	c.Spec.URIs, c.Spec.Usages = []string{"varroa://cell/cell-a"}, []string{"client auth"}
	in.store("cell-a-tls", in.issuer.issue(c))
	in.store("cell-a-jenkins", map[string]string{"token": "secret"})
	in.store("cell-a-items", map[string]string{"items.yaml": "items: []\n"})

	// All that is asked of Jenkins here is to vouch for one build.
	answers := map[string]string{
		"/job/payments/job/release/api/json":   `{"fullName":"payments/release"}`,
		"/job/payments/job/release/1/api/json": `{"number":1,"queueId":1,"timestamp":1,"building":true}`,
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(in.schedule(pod).Status.PodIP, "8080"))
	must(t, err)
	jenkins := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, known := answers[r.URL.Path]
		if user, token, _ := r.BasicAuth(); user != "varroa-mite" || token != "secret" || !known {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, answer)
	})}
	go func() { _ = jenkins.Serve(listener) }()
	t.Cleanup(func() { _ = jenkins.Close() })
	in.start(pod)
	return pod
}

// takeLock calls the mite as a pipeline would, with the environment of the Jenkins container.
func takeLock(in *install, pod *corev1.Pod) error {
	jenkins := pod.Spec.Containers[0]
	getenv := func(name string) string {
		value := jenkins.Env[slices.IndexFunc(jenkins.Env, func(v corev1.EnvVar) bool { return v.Name == name })].Value
		return in.localize(pod, jenkins, value)
	}
	token, err := os.ReadFile(getenv("VARROA_MITE_TOKEN_FILE"))
	if err != nil {
		return err
	}
	request, err := http.NewRequest(http.MethodPost, getenv("VARROA_MITE_URL")+"/v1/lock", strings.NewReader(`{"name":"deploy","requestId":"1"}`))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	request.Header.Set("Varroa-Build", "job=payments%2Frelease&number=1&started=1")
	response, err := prober.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	var answer struct{ State string }
	if json.Unmarshal(body, &answer) != nil || answer.State != "held" {
		return fmt.Errorf("the mite answers %s: %s", response.Status, body)
	}
	return nil
}
