package api_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/cell/mite/builds"
	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// execJob starts a mite with the exec driver, and returns a build on its cell.
func execJob(t *testing.T, w *mitetest.World) *build {
	t.Helper()
	items := filepath.Join(t.TempDir(), "items.yaml")
	mitetest.Check(t, os.WriteFile(items, []byte("[]"), 0o600))
	w.Mite.Config.Builds = builds.Config{Driver: builds.Exec, Items: items, StateDir: t.TempDir()}
	t.Cleanup(w.Mite.Stop) // before its folders go
	return start(t, w)
}

var artifactCases = map[string]func(*testing.T, *mitetest.World){
	"a granted reader gets a signed URL": func(t *testing.T, w *mitetest.World) {
		stored := w.Fleet.Store("dist/a b&c.tgz", "signed")
		path := "/v1/runs/" + w.Release(stored).Id
		b := start(t, w)
		b.get(path+"/artifact?path=dist%2Fa+b%26c.tgz").is(200, "&X-Amz-Signature=", stored.Sha256, `"size":6`)
		b.get(path+"/artifact?path=other").fails(404, "copyArtifact: NOT_FOUND: ")
		b.post(path+"/copy", `{"path":"other","dir":%q}`, t.TempDir()).fails(409, "copyArtifact: NOT_CONFIGURED: the mite writes files only with --driver "+builds.Exec)
	},

	"a copy outlasts its requests": func(t *testing.T, w *mitetest.World) {
		stored, flow := w.Fleet.Store("dist/app.tgz", "slow content"), make(chan struct{})
		w.Fleet.Serve(stored, func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-flow:
				_, _ = io.WriteString(w, "slow content")
			case <-r.Context().Done():
			}
		})
		path, dir, b := "/v1/runs/"+w.Release(stored).Id+"/copy", t.TempDir(), execJob(t, w)
		const request = `{"path":"dist/app.tgz","dir":%q,"target":"in/app","waitMs":%d}`
		b.post(path, request, dir, 0).is(202, "copying")
		b.post(path, request, dir, 10).is(202, "copying")
		flow <- struct{}{} // for one download only
		a := repeat(func() answer { return b.post(path, request, dir, 5000) }).is(200)
		content, _ := os.ReadFile(a.Path)
		equal(t, "the copy", a.Path+": "+string(content), filepath.Join(dir, "in/app")+": slow content")
	},

	"varroactl names a refusal of the blob tier as the mite does": func(t *testing.T, w *mitetest.World) {
		stored := w.Fleet.Store("app", "expired")
		run := w.Release(stored)
		for _, refusal := range mitetest.BlobRefusals {
			w.Fleet.Serve(stored, refusal.ServeHTTP)
			cmd := exec.Command(cluster.Binary(t, "varroactl"), "--endpoints", w.Endpoints()[0], "runs", "copy-artifact", run.Id, "app")
			cmd.Dir, cmd.Env = t.TempDir(), cluster.Environ()
			if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), refusal.Code+": ") {
				t.Errorf("%v gave %v: %s", refusal, err, output)
			}
		}
	},

	"a copy is verified and confined": func(t *testing.T, w *mitetest.World) {
		stored := w.Fleet.Store("app", "verified")
		path, dir, b := "/v1/runs/"+w.Release(stored).Id+"/copy", t.TempDir(), execJob(t, w)
		copyTo := func(target string) answer {
			a := repeat(func() answer { return b.post(path, `{"path":"app","dir":%q,"target":%q}`, dir, target) })
			equal(t, "that the error has the URL", strings.Contains(a.text, "X-Amz"), false)
			return a
		}
		b.post(path, `{"path":"app","dir":"."}`).fails(400, "copyArtifact: INVALID_ARGUMENT: dir must be")
		copyTo("../app").fails(400, "copyArtifact: INVALID_ARGUMENT: ")
		w.Fleet.Serve(stored, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "tampered") })
		copyTo("").fails(500, "copyArtifact: INTERNAL: ")
		for _, refusal := range mitetest.BlobRefusals {
			w.Fleet.Serve(stored, refusal.ServeHTTP)
			equal(t, fmt.Sprint("the code after ", refusal), copyTo("").Code, refusal.Code)
		}
		left, _ := os.ReadDir(dir)
		equal(t, "the number of files", len(left), 0)
	},
}

func TestWithoutS3TheErrorNamesTheSetting(t *testing.T) {
	t.Parallel()
	w := mitetest.StartFleetWith(t).World(t)
	start(t, w).get("/v1/runs/"+w.Release().Id+"/artifact?path=app").fails(409, "copyArtifact: NOT_CONFIGURED: ").is(409, "recordStore.blobs.mode")
}
