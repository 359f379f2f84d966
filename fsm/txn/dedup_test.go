package txn

import (
	"path/filepath"
	"strconv"
	"testing"

	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
)

func TestEndingsLeaveMemoryWithTheirPage(t *testing.T) {
	store, err := state.Open(filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	const kept = EndingPages * EndingsPerPage
	tx := New(store)
	err = store.Update(1, func() {
		tx.Load()
		for i := range kept + 3*EndingsPerPage {
			tx.RecordEnding(strconv.Itoa(i), stored.Ending_ENDING_RELEASED, true)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	if _, found := tx.FindEnding("0"); found || len(tx.endings.byKey) != kept {
		t.Errorf("%d endings are in memory, want %d; the oldest is among them: %t", len(tx.endings.byKey), kept, found)
	}
	if err := store.Close(); err != nil {
		t.Fatal(err)
	}
}
