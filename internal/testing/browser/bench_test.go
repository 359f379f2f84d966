package browser

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/varroa-fleet/recorder/internal/web/webtest"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// BenchmarkLocksPage opens the Locks page of two nodes in turn, one with 100 locks and one with
// 100,000. It times, in the browser, the first full table and the finding of the very last lock.
func BenchmarkLocksPage(b *testing.B) {
	sizes := [2]int{100, 100_000}
	var tabs [2]tab
	for i, size := range sizes {
		f := webtest.StartInsecure(b, 1)
		holdMany(b, f, size-1)
		f.Claim("search", "stuck", "search", "zz-last", "")
		f.Interrupt("search", "stuck")
		tabs[i] = newTab(b, f.URL(0))
		tabs[i].load("/audit")
	}
	var table, search [2][]float64
	for b.Loop() {
		for i, page := range tabs {
			times := evaluate[[2]float64](page, `(async () => {
				const began = performance.now();
				location.hash = "#/locks";
				const drawn = async (selector) => {
					do await new Promise(requestAnimationFrame); while (!document.querySelector(selector));
					document.body.getBoundingClientRect();
					return performance.now() - began;
				};
				return [await drawn(".locks tbody:nth-of-type(100)"), await drawn(".stuck")];
			})()`)
			table[i], search[i] = append(table[i], times[0]), append(search[i], times[1])
			page.visit("/audit")
		}
	}
	median := func(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }
	b.ReportMetric(0, "ns/op")
	for name, times := range map[string][2][]float64{"table": table, "releasing": search} {
		b.ReportMetric(median(times[1]), name+"-ms")
		b.ReportMetric(median(times[1])/median(times[0]), name+"-ratio")
	}
}

func holdMany(b *testing.B, f *webtest.Fleet, n int) {
	var group errgroup.Group
	group.SetLimit(256)
	cell, caller := f.As("search", "")
	for i := range n {
		group.Go(func() error {
			name := fmt.Sprintf("lock-%06d", i)
			_, err := cell.Acquire(context.Background(), &pb.AcquireRequest{Caller: caller, Key: webtest.NewKey(), Lock: &pb.LockName{Name: name}, Run: name, TtlMs: 3_600_000})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
}
