package ops

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Ops and Direct hide their client, so a surface can bypass them only by getting a client or a gRPC stub of its own.
func TestSurfacesReachTheRecorderOnlyThroughOps(t *testing.T) {
	bypass := regexp.MustCompile(`\bclient\.(New|Client|Cluster)\b|\.Client\.|ServiceClient\b|"google.golang.org/grpc"`)
	allowed := map[string][]string{
		// The node hands over its client, for ops.New alone.
		"web/web.go": {"client.Client"},
		// The load generator measures the client itself.
		"cli/bench.go": {"client.Client", "client.New"},
	}
	internal, checked := os.DirFS(".."), 0
	check := func(file string, _ fs.DirEntry, err error) error {
		if file == "cli/load" || file == "web/webtest" {
			return fs.SkipDir
		}
		if err != nil || path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
			return err
		}
		checked++
		source, err := fs.ReadFile(internal, file)
		for _, use := range bypass.FindAllString(string(source), -1) {
			if !slices.Contains(allowed[file], use) {
				t.Errorf("internal/%s uses %s; add the operation to package ops, and call that", file, use)
			}
		}
		return err
	}
	for _, surface := range []string{"cli", "web"} {
		checked = 0
		if err := fs.WalkDir(internal, surface, check); err != nil || checked == 0 {
			t.Errorf("checked %d files of internal/%s: %v", checked, surface, err)
		}
	}
}
