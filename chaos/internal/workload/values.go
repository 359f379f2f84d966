package workload

import (
	"context"
	"slices"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/client"
)

// setValue writes to one of a hold's locks, whatever its mode and whatever has become of it.
func (a *actor) setValue(c *client.Client, t *tenure) {
	locks := slices.Collect(t.op.Taken.All())
	l, hold := locks[a.rand.IntN(len(locks))], t.hold
	hold.Owner, hold.Name = a.names.lock(a.group, l)
	a.once(history.Op{Kind: history.SetValue, Claim: t.op.ID, Lock: l, Deletes: a.chance(10)}, writeAs(c, hold))
	if a.chance(30) {
		a.readValue(l)
	}
}

func writeAs(c *client.Client, hold client.Hold) callFunc {
	return func(ctx context.Context, op *history.Op) error {
		if op.Deletes {
			return c.SetValue(ctx, hold, "")
		}
		return c.SetValue(ctx, hold, note(op.ID))
	}
}

// readValue reads a lock's value, or its leader.
func (a *actor) readValue(l history.Lock) {
	owner, name := a.names.lock(a.group, l)
	if a.chance(50) {
		a.once(history.Op{Kind: history.ReadValue, Lock: l}, func(ctx context.Context, op *history.Op) error {
			value, err := a.client.Value(ctx, name, client.Owner(owner))
			op.Seen = []history.Value{{Write: idOf(value.Text), Token: value.Token}}
			return err
		})
		return
	}
	a.once(history.Op{Kind: history.ReadLeader, Lock: l}, func(ctx context.Context, op *history.Op) error {
		leader, err := a.client.Leader(ctx, name, client.Owner(owner))
		op.Seen = []history.Value{valueOf(leader)}
		return err
	})
}

func valueOf(leader client.Leader) history.Value {
	return history.Value{Write: idOf(leader.Value), Token: leader.Token}
}
