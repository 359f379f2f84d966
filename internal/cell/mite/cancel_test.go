package mite_test

import (
	"bufio"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// BenchmarkCancel times a cancel, from the call to the TERM that an exec build gets, and to the run's completion. The
// mite calls three nodes through a gateway, all of its slots are taken, and another run is pending.
func BenchmarkCancel(b *testing.B) {
	const slots = 16
	w := (&mitetest.Fleet{Cluster: cluster.Start(b)}).World(b)
	pipe := filepath.Join(b.TempDir(), "events")
	mitetest.Check(b, syscall.Mkfifo(pipe, 0o600))
	events, err := os.OpenFile(pipe, os.O_RDWR, 0)
	mitetest.Check(b, err)
	defer func() { _ = events.Close() }()
	lines := bufio.NewScanner(events)
	next := func() string {
		mitetest.Check(b, events.SetReadDeadline(time.Now().Add(cluster.Patience)))
		if !lines.Scan() {
			b.Fatal(lines.Err())
		}
		return lines.Text()
	}
	w.Mite.UseGateway()
	execCell(b, w.Mite, slots, map[string]string{
		"long": "exec 3<>" + pipe + "; trap 'echo TERM >&3; exit' TERM; sleep 600 & echo $VARROA_RUN_ID >&3; wait",
	})
	var running []string
	for range slots {
		trigger(b, w, w.Payments, "long")
		running = append(running, next())
	}
	var toTerm, toEnd []time.Duration
	for b.Loop() {
		trigger(b, w, w.Payments, "long")
		began := time.Now()
		_, err := w.Admin.CancelRun(b.Context(), running[0], "")
		mitetest.Check(b, err)
		if event := next(); event != "TERM" {
			b.Fatalf("run %s started while all slots were taken", event)
		}
		toTerm = append(toTerm, time.Since(began))
		run, err := w.Admin.AwaitRun(b.Context(), running[0], nil)
		if toEnd = append(toEnd, time.Since(began)); run.GetResult() != pb.RunResult_RUN_RESULT_ABORTED {
			b.Fatalf("the run is %v, %v", run, err)
		}
		running = append(running[1:], next())
	}
	for name, times := range map[string][]time.Duration{"term": toTerm, "end": toEnd} {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds()*1000, name+"-p50-ms")
		b.ReportMetric(times[len(times)-1].Seconds()*1000, name+"-max-ms")
	}
}
