//go:build groovy

// Package deploy_test runs the example cell's init hooks under Groovy, with stand-ins for Jenkins.
package deploy_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/object/jenkinsrbac"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func rolesOf(tenants ...string) jenkinsrbac.Config {
	spec := new(pb.PlacementSpec)
	for _, name := range tenants {
		spec.Tenants = append(spec.Tenants, &pb.TenantSlot{Name: name})
	}
	policy := jenkinsrbac.New(&pb.Object{Spec: &pb.Object_Placement{Placement: spec}}, nil, jenkinsrbac.DefaultMiteUser)
	policy.ConfineBuilds("b")
	return policy.Config()
}

func TestHooks(t *testing.T) {
	// The test cache watches only the files that this process opens.
	for _, file := range []string{"chart/files/cell/builds.groovy", "chart/files/cell/mite-user.groovy", "testdata/Hooks.groovy"} {
		_, err := os.Stat(file)
		must(t, err)
	}
	roles, err := json.Marshal(map[string]jenkinsrbac.Config{
		"teams":          rolesOf("pay", "c++", "équipe"),
		"withController": rolesOf("pay", "c++", "équipe", "ns/ci"),
	})
	must(t, err)
	token := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(token, []byte("11"+strings.Repeat("a", 32)+"\n"), 0o600))

	cmd := exec.CommandContext(t.Context(), "groovy", "-c", "UTF-8", "testdata/Hooks.groovy")
	cmd.Stdin = bytes.NewReader(roles)
	cmd.Env = append(os.Environ(), "VARROA_JENKINS_USER=robot", "VARROA_JENKINS_TOKEN_FILE="+token,
		"JAVA_OPTS=-XX:TieredStopAtLevel=1 --add-opens=java.base/java.lang=ALL-UNNAMED --add-opens=java.base/java.util=ALL-UNNAMED")
	if os.Getenv("JAVA_HOME") == "" {
		java, err := exec.LookPath("java")
		must(t, err)
		java, err = filepath.EvalSymlinks(java)
		must(t, err)
		cmd.Env = append(cmd.Env, "JAVA_HOME="+filepath.Dir(filepath.Dir(java)))
	}
	if output, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("all checks passed")) {
		t.Fatalf("%v\n%s", err, output)
	}
}
