//go:build kube

package operator

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
)

// BenchmarkThousandBindings measures the operator's process, with 1,000 bindings of 50 roles and
// two hives. It gives its own figures, so run it with -benchtime 1x.
func BenchmarkThousandBindings(b *testing.B) {
	const n = 1000
	r := newRig(b, "--resync", "2s")
	r.awaitReady(roles, "admin", "True Applied", "")
	r.operator.Stop()
	for i := range n {
		if i < 50 {
			r.core.put(roles, "role-"+strconv.Itoa(i), inline)
		}
		r.core.put(bindings, "binding-"+strconv.Itoa(i), grant("role-"+strconv.Itoa(i%50), "user-"+strconv.Itoa(i)))
	}
	// The passes that have ended, and the seconds that they took.
	passes := func() (count, seconds float64) {
		const series = "controller_runtime_reconcile_time_seconds_"
		return r.operatorMetric(series + `count{controller="federation"}`), r.operatorMetric(series + `sum{controller="federation"}`)
	}

	start := time.Now()
	r.operator.Start()
	for done := 0; done < n; {
		pace.Sleep(b.Context(), 250*time.Millisecond)
		r.must(expect(time.Since(start) < 5*time.Minute, true))
		done = 0
		for o, err := range r.admin.Objects(b.Context(), bindings) {
			if r.must(err); o.Status.GetObservedGeneration() == 1 {
				done++
			}
		}
	}
	b.ReportMetric(time.Since(start).Seconds(), "s/from-nothing")
	b.ReportMetric(r.operatorMetric("process_cpu_seconds_total"), "cpu-s/from-nothing")
	r.must(expect(r.operatorMetric(`varroa_operator_federation_bindings{cluster="eu",state="federated"}`), n))

	writes := r.core.writes() + r.eu.writes()
	count, seconds := passes()
	pace.Sleep(b.Context(), 8*time.Second)
	moreCount, moreSeconds := passes()
	b.ReportMetric(1000*(moreSeconds-seconds)/(moreCount-count), "ms/idle-pass")
	b.ReportMetric(r.core.writes()+r.eu.writes()-writes, "idle-writes")
	b.ReportMetric(r.operatorMetric("process_resident_memory_bytes")/(1<<20), "MiB")

	start = time.Now()
	r.core.put(bindings, "binding-0", grant("viewer", "ann"))
	r.eventually(func() error {
		o, err := r.admin.Object(b.Context(), bindings, "binding-0")
		return errors.Join(err, expect(o.GetVarroaRoleBinding().GetRoleRef(), "viewer"))
	})
	b.ReportMetric(float64(time.Since(start).Milliseconds()), "ms/edit-to-recorder")
	r.awaitCopies(r.eu, "viewer", "ann")
	b.ReportMetric(float64(time.Since(start).Milliseconds()), "ms/edit-to-hive")
	b.ReportMetric(0, "ns/op")
}
