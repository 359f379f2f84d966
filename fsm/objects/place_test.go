package objects

import (
	"fmt"
	"math"
	"testing"
)

// The values come from another implementation: the slot whose SHA-256, of its number as a byte and
// the path, is highest.
func TestHomeSlotIsAStoredFormat(t *testing.T) {
	for job, want := range map[string][16]uint32{
		"release":           {0, 0, 2, 2, 4, 4, 4, 4, 4, 4, 4, 4, 4, 13, 13, 13},
		"release/api":       {0, 0, 2, 2, 4, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5},
		"images/base/linux": {0, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2},
		"déploiement/本番":    {0, 1, 2, 2, 4, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 15},
	} {
		for i, slot := range want {
			if got := HomeSlot(job, uint32(i+1)); got != slot {
				t.Errorf("HomeSlot(%q, %d) = %d, want %d", job, i+1, got, slot)
			}
		}
	}
}

func TestANewSlotTakesItsShareAndMovesNoOtherJob(t *testing.T) {
	const jobs = 4000
	var moved [16]float64
	for i := range jobs {
		job, before := fmt.Sprint("team/service-", i), uint32(0)
		for added := uint32(1); added < 16; added++ {
			if after := HomeSlot(job, added+1); after == added {
				moved[added], before = moved[added]+1, after
			} else if after != before {
				t.Fatalf("slot %d moved %s from %d to %d", added, job, before, after)
			}
		}
	}
	for added := 1; added < 16; added++ {
		if share := jobs / float64(added+1); math.Abs(moved[added]-share) > 4*math.Sqrt(share) {
			t.Errorf("slot %d took %.0f jobs, want about %.0f", added, moved[added], share)
		}
	}
}
