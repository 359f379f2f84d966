package locks

import (
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/format"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// weight is about how many bytes a claim takes, with its entries in the indexes. It never changes.
func (v *View) weight(c KeyedClaim) uint64 {
	if v.tx.Format() < format.Second {
		return 0
	}
	if c.Weight != 0 {
		return uint64(c.Weight)
	}
	const rowOverhead = 64
	entry := len(c.Key) + rowOverhead
	bytes := entry + len(c.Note) + len(c.Caller.Job) + c.Terms.GetHolder().SizeVT() + len(c.Terms.GetPartOf())
	for _, lock := range c.Locks {
		bytes += entry + 3*(len(lock.Owner)+len(lock.Name))
	}
	if c.Pool != "" {
		bytes += quantityOf(c.Claim)*(entry+3*(len(c.Locks[0].Owner)+rowOverhead)) + 3*len(classKey(c.Claim))
	}
	if Reserves(c.Claim) {
		bytes += 2*entry + limits.Note // an extension may bring another note
	}
	for _, parent := range c.Parents {
		bytes += entry + 3*len(parent)
	}
	return uint64(bytes)
}

// checkQuota returns what a tenant will use with a new claim, or refuses that.
func (v *View) checkQuota(c KeyedClaim, maxClaims uint32) (*stored.Usage, *pb.Refusal) {
	tenant := c.Caller.Tenant
	used := v.usage.Get(tenant)
	next := &stored.Usage{Count: used.GetCount() + 1, Bytes: used.GetBytes() + v.weight(c)}
	switch maxBytes := uint64(max(maxClaims, limits.Claims)) * limits.ClaimBytes; {
	case next.Count > maxClaims:
		return nil, refusal.Throttled(quotaRetry, "tenant %s has reached its limit of %d holds and waits", tenant, maxClaims)
	case next.Bytes > maxBytes:
		return nil, refusal.Throttled(quotaRetry,
			"the holds and waits of tenant %s have reached their limit of %d MiB", tenant, maxBytes>>20)
	}
	return next, nil
}

// refund takes a claim off its tenant's usage. One from format 1 was never charged, so the bytes may run out early.
func (w *Writer) refund(c KeyedClaim) {
	tenant := c.Caller.Tenant
	if used := w.usage.Get(tenant); used.Count > 1 {
		w.usage.Put(tenant, &stored.Usage{Count: used.Count - 1, Bytes: used.Bytes - min(used.Bytes, w.weight(c))})
	} else {
		w.usage.Delete(tenant)
	}
}
