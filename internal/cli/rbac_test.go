package cli

import (
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// It has a cluster of its own, because other scripts expect to see no Placement but theirs.
func TestJenkinsRBAC(t *testing.T) {
	t.Parallel()
	runScripts(t, "testdata/rbac", strings.Join(cluster.Start(t).Endpoints(), ","))
}

// It changes roles, and the script above expects all roles to stay as it read them.
func TestJenkinsRBACImport(t *testing.T) {
	t.Parallel()
	runScripts(t, "testdata/rbac-import", strings.Join(cluster.Start(t).Endpoints(), ","))
}
