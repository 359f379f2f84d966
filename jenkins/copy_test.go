//go:build groovy

package jenkins_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
)

func (c *cell) file(path string) string {
	c.t.Helper()
	content, err := os.ReadFile(filepath.Join(c.next.Workspace, path))
	mitetest.Check(c.t, err)
	return string(content)
}

// copy runs one copy, and checks that the signed URL stays out of sight.
func (c *cell) copy(path, target string) *build {
	c.t.Helper()
	b := c.start(fmt.Sprintf(`varroa.lastSuccessful(tenant: 'platform', job: 'release').copyArtifact(path: '%s', target: '%s')`, path, target))
	if shown := b.end().Error + b.logged(); strings.Contains(shown, "X-Amz") {
		c.t.Errorf("the URL is shown: %s", shown)
	}
	return b
}

func (c *cell) isEmpty(dir string) {
	c.t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) > 0 {
		c.t.Errorf("%s has %v, %v", dir, entries, err)
	}
}

var copyCases = map[string]func(*cell){
	"a copy lands at its target": func(c *cell) {
		const odd = `-d/$(touch x) "a" & é.tgz`
		c.Release(c.Fleet.Store("dist/app", "landed"), c.Fleet.Store(odd, "odd"), c.Fleet.Store("empty", ""))
		for _, want := range [][4]string{
			{"dist/app", "", "dist/app", "landed"},
			{"dist/app", "./in//", "in/app", "landed"},
			{"dist/app", ".", "app", "landed"},
			{odd, "", odd, "odd"},
			{odd, c.next.Workspace + "/in/app", "in/app", "odd"},
			{"empty", "in", "in/empty", ""},
		} {
			c.copy(want[0], want[1]).returns(want[2])
			equal(c.t, want[2], c.file(want[2]), want[3])
		}
	},

	"a copy cannot leave the workspace": func(c *cell) {
		c.Release(c.Fleet.Store("link/app", "confined"))
		outside := c.t.TempDir()
		mitetest.Check(c.t, os.Symlink(outside, filepath.Join(c.next.Workspace, "link")))
		mitetest.Check(c.t, os.Symlink(outside+"/file", filepath.Join(c.next.Workspace, "dangling")))
		for _, target := range []string{"", "link", "link/new/app", "dangling", outside + "/app", "../" + filepath.Base(outside) + "/app"} {
			c.copy("link/app", target).fails("copyArtifact: INVALID_ARGUMENT: ")
		}
		c.isEmpty(outside)
	},

	"a copy is whole and verified, or not there": func(c *cell) {
		stored := c.Fleet.Store("app", "verified")
		c.Release(stored)
		for content, want := range map[string]string{"tampered": "SHA-256", "short": "8 bytes", strings.Repeat("long", 1<<15): "8 bytes"} {
			c.Fleet.Serve(stored, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, content) })
			c.copy("app", "").fails("copyArtifact: INTERNAL: ", want)
		}
		for _, refusal := range mitetest.BlobRefusals {
			c.Fleet.Serve(stored, refusal.ServeHTTP)
			c.copy("app", "").fails("copyArtifact: "+refusal.Code+": ", fmt.Sprint(refusal.Status), refusal.S3Code)
		}
		c.copy("other", "").fails("copyArtifact: NOT_FOUND: ")
		c.start(`withEnv(['OS=Windows_NT']) { varroa.lastSuccessful(tenant: 'platform', job: 'release').copyArtifact(path: 'app') }`).
			fails("copyArtifact: NOT_CONFIGURED: ")
		c.isEmpty(c.next.Workspace)
	},
}
