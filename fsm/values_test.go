package fsm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/fsm/journal"
	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// checkValues holds a command's new values to the locks' holders, and the charges to the rows.
func (r *replica) checkValues(check checker, records []journal.Record, views map[lockKey]lockView) {
	for _, e := range records {
		if holders := views[lockKey(e.Owner+sep+e.Name)].holders; e.Kind == journal.ValueSet {
			sole := len(holders) == 1 && holders[0].State == held && !holders[0].Shared && holders[0].Limit <= 1
			check(sole && holders[0].Token == uint64(e.Token), "another than the exclusive holder wrote a value", e)
		}
	}
	now, written := map[string]int64{}, map[string]int64{}
	for key, value := range table[stored.Value](r, "values").Scan("", "") {
		now[value.Tenant] += int64(64 + len(key) + len(value.Tenant) + len(value.Text))
	}
	for key, value := range table[stored.WrittenValue](r, "written_values").Scan("", "") {
		written[strings.Split(key, sep)[0]] += int64(1024 + len(value.Text))
	}
	for account, share := range table[stored.Share](r, "shares").Scan("", "") {
		check(share.ValueBytes == now[account] && share.WrittenBytes == written[account], "the charge for values is off", account)
		delete(written, account)
	}
	check(len(written) == 0, "values are charged to no one", written)
}

// valueWriter takes locks as one tenant, and sets their values.
type valueWriter struct {
	*replica
	tenant string
	tokens map[string]uint64
}

func (w valueWriter) set(name, text string) Result {
	caller := &stored.Caller{Tenant: w.tenant}
	id := fmt.Sprint(w.last)
	if w.tokens[name] == 0 {
		acquire := &stored.Command{Caller: caller, RequestId: id, Op: acquireOf("r", w.tenant+"/"+name).Op}
		w.tokens[name] = w.applyAt(w.last+1, acquire)[0].Standing.Claim.Token
	}
	op := &stored.SetValue{Lock: &stored.LockName{Owner: w.tenant, Name: name}, Token: w.tokens[name], Value: text}
	return w.checked(w.last+1, &stored.Command{Caller: caller, RequestId: id, Op: &stored.Command_SetValue{SetValue: op}})
}

func newValueWriters(t *testing.T) (one, other valueWriter) {
	t.Helper()
	r, raise := newReplica(t), raiseFormat()
	raise.GetRaiseFormat().TenantStorage = limits.MinTenantStorage
	r.applyAt(r.last+1, raise)
	return valueWriter{r, home, map[string]uint64{}}, valueWriter{r, "search", map[string]uint64{}}
}

func TestATenantsValuesStopAtItsShare(t *testing.T) {
	t.Parallel()
	one, other := newValueWriters(t)
	largest := strings.Repeat("v", limits.Value)
	for i := range 15 {
		if r := one.set(fmt.Sprint("x", i), largest).Refusal; r != nil {
			t.Fatal(r)
		}
	}
	if r := one.set("more", largest).Refusal; r.GetCode() != pb.Code_CODE_INVALID_ARGUMENT {
		t.Fatalf("a value past 1 MiB in all got %v", r)
	}
	for _, step := range []struct {
		what       string
		writer     valueWriter
		name, text string
	}{
		{"another tenant's value", other, "x", largest},
		{"a value in place of one as large", one, "x0", strings.ToUpper(largest)},
		{"a deletion", one, "x1", ""},
		{"a value where one was deleted", one, "more", largest},
	} {
		if r := step.writer.set(step.name, step.text).Refusal; r != nil {
			t.Errorf("%s: %v", step.what, r)
		}
	}
	var names []string
	for q := (locks.Query{Owner: home, Limit: 4}); ; {
		values, next := one.view.Locks.Values(one.sightOf(&stored.Caller{}), q)
		for _, value := range values {
			names = append(names, value.Lock.Name)
		}
		if q.After = next; next == "" {
			break
		}
	}
	if got, want := strings.Join(names, " "), "more x0 x10 x11 x12 x13 x14 x2 x3 x4 x5 x6 x7 x8 x9"; got != want {
		t.Errorf("the list has %s, want %s", got, want)
	}
}

func TestAFloodOfValuesPushesOutOnlyItsOwnTenantsWrites(t *testing.T) {
	t.Parallel()
	one, other := newValueWriters(t)
	other.set("x", "quiet")
	quiet := one.tx.Counters.Revision
	one.set("x", "first")
	first := one.tx.Counters.Revision
	for range limits.WrittenValues / limits.Value {
		if cost := one.set("x", strings.Repeat("v", limits.Value)).Cost; cost > limits.Budget*5/4 {
			t.Fatalf("one write cost %d rows", cost)
		}
	}
	if text, _ := one.view.Locks.Written("search", quiet); text != "quiet" {
		t.Errorf("the other tenant's write is now %q", text)
	}
	if _, kept := one.view.Locks.Written(home, first); kept {
		t.Error("the flood's first write is still kept")
	}
	if text, _ := one.view.Locks.Written(home, one.tx.Counters.Revision); len(text) != limits.Value {
		t.Errorf("the last write has %d bytes", len(text))
	}
}
