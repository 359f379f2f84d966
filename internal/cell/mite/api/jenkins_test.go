package api_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi/testjenkins"
	"github.com/varroa-fleet/recorder/internal/cell/mite/builds"
	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

func renewsForPausedBuilds(t *testing.T, w *mitetest.World) {
	ci, job := testjenkins.Start(t), w.Names("payments/deploy")
	ci.AddJob(job)
	w.Mite.Config.Builds = builds.Config{
		Driver: builds.Jenkins, JenkinsURL: ci.URL, JenkinsUser: ci.User, JenkinsTokenFile: ci.TokenFile,
		Poll: 10 * time.Millisecond,
	}
	w.Mite.Start()
	var lock, run string
	// A stall of the machine lets so short a lease lapse, and then another build tries.
	cluster.Eventually(t, func() error {
		number := ci.Begin(job, nil).Number
		b := jenkinsBuild(t, w, "payments/deploy", int(number))
		b.connect()
		lock, run = fmt.Sprint("lock-", number), b.run()
		grant := b.post("/v1/lock", `{"requestId":"1","name":%q,"leaseMs":1000}`, lock).is(200)
		ci.Pause(job, number)
		time.Sleep(2 * time.Second)
		if a := b.post("/v1/lock/renew", "%s", grant.Hold); a.status != 200 {
			return fmt.Errorf("after two leases: %s", a.text)
		}
		return nil
	})
	ci.SetFaults(testjenkins.Faults{Starting: true})
	w.AwaitLock(w.Payments, lock, "releasing "+run)
}
