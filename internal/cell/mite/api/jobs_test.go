package api_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// placed starts a mite with these tenants, and returns a build once the mite knows of them.
func placed(t *testing.T, w *mitetest.World, tenants ...*pb.TenantSlot) *build {
	t.Helper()
	w.Place(w.Payments, tenants...)
	w.Mite.Start()
	b := jenkinsBuild(t, w, "payments/deploy", 1)
	cluster.Eventually(t, func() error {
		if a := b.get("/v1/job?name=payments/deploy"); a.status != http.StatusOK {
			return fmt.Errorf("%d %s", a.status, a.text)
		}
		return nil
	})
	return b
}

var jobCases = map[string]func(*testing.T, *mitetest.World){
	"a job is placed only for its own tenant, also with no recorder": func(t *testing.T, w *mitetest.World) {
		b := placed(t, w, &pb.TenantSlot{Name: w.Payments}, &pb.TenantSlot{Name: w.Platform})
		w.Mite.Cut(true)
		const refused = "build: CROSS_TENANT: cross-tenant triggers go through Varroa."
		b.get("/v1/job?name=payments/a/b").is(200, `"job":"a/b"`, `"home":true`)
		for _, name := range []string{"platform/release", "elsewhere/release", "seed", "platform"} {
			b.get("/v1/job?name="+name).fails(403, refused)
		}
		b.get("/v1/job?name=payments").is(200, `"home":true`)
		outsider := jenkinsBuild(t, w, "seed", 1)
		outsider.get("/v1/job?name=tools/backup").is(200, `"home":true`)
		outsider.get("/v1/job?name=payments/deploy").fails(403, refused+" The job seed has no tenant")
		b.get("/v1/job?name=payments/../platform/release").fails(400, "build: INVALID_ARGUMENT: ")
		b.get("/v1/job?job=x").fails(400, "build: INVALID_ARGUMENT: ")
		b.with("Varroa-Build", "").with("Varroa-Run", "r").get("/v1/job?name=x").fails(400, "build: INVALID_ARGUMENT: ")
		equal(t, "the number of runs", len(w.Runs(w.Payments)), 0)
	},

	"a job's home is its slot, and a controller has all its folders": func(t *testing.T, w *mitetest.World) {
		b := placed(t, w, &pb.TenantSlot{Name: w.Payments, Slots: 2}, &pb.TenantSlot{Name: w.Platform + "/ci"})
		for i := range 8 {
			job := fmt.Sprint("job-", i)
			b.get("/v1/job?name=payments/"+job).is(200, fmt.Sprintf(`"home":%t`, objects.HomeSlot(job, 2) == 0))
		}
		jenkinsBuild(t, w, "web/site", 1).get("/v1/job?name=tools/backup").is(200, `"job":"tools/backup"`, `"home":true`)
		b.get("/v1/job?name=tools/backup").fails(403, "build: CROSS_TENANT: ")
	},
}
