package lease

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const s = time.Second

func due(table *Table, now time.Duration) []string {
	var keys []string
	budget := 1 << 20
	for l := table.Due(now, &budget); l != nil; l = table.Due(now, &budget) {
		keys = append(keys, l.Key)
	}
	slices.Sort(keys)
	return keys
}

func expectDue(t *testing.T, table *Table, now time.Duration, want ...string) {
	t.Helper()
	if got := due(table, now); !slices.Equal(got, want) {
		t.Fatalf("due at %s: %v, want %v", now, got, want)
	}
}

func TestALeaseIsNeverShorterThanAsked(t *testing.T) {
	table := NewTable()
	l := table.Adopt("a", 1, 10*s, 0)
	expectDue(t, table, 10*s)
	if !l.Renew(10*s, 10*s) {
		t.Fatal("a renew in time failed")
	}
	expectDue(t, table, 20*s)
	expectDue(t, table, 20*s+1, "a")
	if l.Renew(21*s, 10*s) {
		t.Error("a renew succeeded after the lapse was decided")
	}
	expectDue(t, table, 99*s)
}

func TestOnlyAGrantOfThisLeaderIsUnsent(t *testing.T) {
	table := NewTable()
	table.Adopt("inherited", 1, s, 0)
	table.Adopt("waiter", 0, 10*s, 0).Position = 3
	table.Granted("waiter", 2, 10*s, 9*s)
	if table.Get("inherited").Unsent {
		t.Error("a grant of an earlier leader counts as unsent")
	}
	if l := table.Get("waiter"); !l.Unsent || l.Token != 2 || l.Position != 0 {
		t.Errorf("the granted waiter is %+v", l)
	}
	// A dead waiter blocks the lock no longer than its wait would have lasted.
	expectDue(t, table, 11*s, "inherited", "waiter")
}

func TestDueKeepsToItsBudget(t *testing.T) {
	table := NewTable()
	for i := range 10 {
		table.Adopt(fmt.Sprint(i), 1, 10*s, 0).Renew(5*s, 10*s)
	}
	table.Adopt("silent", 1, 11*s, 0)
	if budget := 4; table.Due(12*s, &budget) != nil || budget != 0 {
		t.Errorf("Due got past ten renewed leases on a budget of four; %d is left", budget)
	}
	expectDue(t, table, 12*s, "silent")
}

func TestTableAgreesWithAMap(t *testing.T) {
	type timer struct {
		deadline time.Duration
		lapsing  bool
	}
	rng := rand.New(rand.NewPCG(1, 1))
	table, model, now := NewTable(), map[string]*timer{}, time.Duration(0)
	for range 20_000 {
		now += time.Duration(rng.IntN(2))
		key, ttl := fmt.Sprint(rng.IntN(20)), time.Duration(1+rng.IntN(60))
		m := model[key]
		if (m == nil) != (table.Get(key) == nil) {
			t.Fatalf("lease %s is %v, want %v", key, table.Get(key), m)
		}
		switch op := rng.IntN(8); {
		case op < 2:
			if m == nil {
				m = &timer{deadline: now + ttl}
				model[key] = m
			}
			if op == 0 {
				table.Adopt(key, 0, ttl, now)
			} else {
				table.Granted(key, 1, ttl, now)
				m.lapsing, m.deadline = false, min(m.deadline, now+ttl)
			}
		case op == 2:
			table.Drop(key)
			delete(model, key)
		case op < 7 && m != nil:
			if table.Get(key).Renew(now, ttl) == m.lapsing {
				t.Fatalf("Renew of %+v gave %t", m, m.lapsing)
			}
			if !m.lapsing {
				m.deadline = max(m.deadline, now+ttl)
			}
		default:
			var want []string
			for _, key := range slices.Sorted(maps.Keys(model)) {
				if m := model[key]; !m.lapsing && m.deadline < now {
					m.lapsing, want = true, append(want, key)
				}
			}
			expectDue(t, table, now, want...)
		}
	}
}
