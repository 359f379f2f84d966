package main

import "testing"

func TestAStallThatOutlastsASnapshotIsChargedToIt(t *testing.T) {
	at := func(from, to float64) interval { return interval{seconds(from), seconds(to)} }
	// Two nodes' snapshots cover 14 to 18 together, and another was over before the window.
	snapshots := []interval{at(15, 18), at(14, 16), at(1, 2)}
	cycles := []interval{at(8, 9), at(15, 19), at(10, 11), at(11, 13), at(14, 15), at(19, 21)}
	none, during := divide(at(10, 20), snapshots, cycles)
	if want := (period{Seconds: 6, Rate: 0.5, P50: 2000, P99: 2000, Gap: 2000}); none != want {
		t.Errorf("with no snapshot: got %+v, want %+v", none, want)
	}
	if want := (period{Seconds: 4, Rate: 0.25, P50: 4000, P99: 4000, Gap: 4000}); during != want {
		t.Errorf("during one: got %+v, want %+v", during, want)
	}
}
