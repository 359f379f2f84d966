package casc

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// A real mite and a real cluster, and in place of Jenkins a server that reads the file at a reload.
func TestAMiteFollowsTheRecorder(t *testing.T) {
	dir := t.TempDir()
	file, other, token := filepath.Join(dir, "roles.yaml"), filepath.Join(dir, "jenkins.yaml"), filepath.Join(dir, "jenkins-token")
	put(t, other, "jenkins: {authorizationStrategy: unsecured, mode: NORMAL}")
	put(t, token, "secret")
	var loaded atomic.Pointer[string]
	var reloads, readings atomic.Int32
	var edited atomic.Bool
	routes := http.NewServeMux()
	routes.HandleFunc("POST /configuration-as-code/reload", func(w http.ResponseWriter, r *http.Request) {
		data, _ := os.ReadFile(file)
		edited.Store(false)
		reloads.Add(1)
		loaded.Store(new(string(data)))
		http.Redirect(w, r, "/configuration-as-code/", http.StatusFound)
	})
	routes.HandleFunc("GET /role-strategy/strategy/getAllRoles", func(w http.ResponseWriter, r *http.Request) {
		if user, token, _ := r.BasicAuth(); user != "robot" || token != "secret" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		// The order of a role's subjects is not fixed.
		a, b := `{"sid":"ann","type":"USER"}`, `{"sid":"ops","type":"GROUP"}`
		if readings.Add(1)%2 == 0 {
			a, b = b, a
		}
		_, _ = fmt.Fprintf(w, `{"a&b": [%s,%s]}`, a, b)
	})
	routes.HandleFunc("GET /role-strategy/strategy/getRole", func(w http.ResponseWriter, r *http.Request) {
		permission := "hudson.model.Item.Read"
		if edited.Load() && r.FormValue("type") == "projectRoles" && r.FormValue("roleName") == "a&b" {
			permission = "hudson.model.Item.Delete"
		}
		_, _ = fmt.Fprintf(w, `{"permissionIds": {%q: true}, "pattern": [1]}`, permission)
	})
	jenkins := httptest.NewServer(routes)
	t.Cleanup(jenkins.Close)

	nodes := cluster.Start(t)
	mite := exec.CommandContext(t.Context(), cluster.Binary(t, "varroad"), "mite", "--endpoints", strings.Join(nodes.Endpoints(), ","),
		"--cell", "cell-b", "--instance", "pod-b1", "--listen", "127.0.0.1:0", "--token-file", filepath.Join(dir, "token"),
		"--casc-file", file, "--jenkins-url", jenkins.URL, "--jenkins-user", "robot", "--jenkins-token-file", token,
		"--casc-interval", "20ms", "--jenkins-build-user", "ci")
	mite.Env, mite.Stderr = cluster.Environ(), t.Output()
	must(t, mite.Start())
	t.Cleanup(func() { _ = mite.Wait() })
	await := func(granted bool) {
		t.Helper()
		cluster.Eventually(t, func() error {
			text := loaded.Load()
			if text == nil || strings.Contains(*text, `group: "payments-team"`) != granted || !strings.Contains(*text, `user: "robot"`) {
				return fmt.Errorf("no reload yet with payments-team granted: %t", granted)
			}
			return nil
		})
	}

	admin := nodes.Client(client.Config{})
	objects, err := manifest.Load([]string{"../../../../examples/fleet.yaml", "../../../../examples/rbac.yaml"}, nil)
	must(t, err)
	_, err = admin.Apply(t.Context(), objects...)
	must(t, err)
	await(true)
	means(t, content(t, other), "jenkins: {mode: NORMAL}")
	must(t, admin.Delete(t.Context(), pb.Kind_KIND_JENKINS_ROLE_BINDING, "payments-builders"))
	await(false)
	if !strings.Contains(*loaded.Load(), `user: "ci-payments"`) {
		t.Errorf("the builds of payments have no role in:\n%s", *loaded.Load())
	}

	// settled returns the reloads so far, once the mite has read all three kinds of role a few more times.
	settled := func() int32 {
		enough := readings.Load() + 12
		cluster.Eventually(t, func() error {
			if readings.Load() < enough {
				return errors.New("the mite does not look for edits")
			}
			return nil
		})
		return reloads.Load()
	}
	before := settled()
	if after := settled(); after != before {
		t.Errorf("%d reloads with no change", after-before)
	}
	edited.Store(true)
	if after := settled(); after != before+1 || edited.Load() {
		t.Errorf("%d reloads after an edit in Jenkins", after-before)
	}
}
