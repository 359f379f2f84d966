package locks

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// An owner's policies are checked when a claim arrives, and again when it is granted. Its limits are fixed then. So a
// new policy never cuts short a deployment that is under way.

func millis(ms uint64) time.Duration { return time.Duration(ms) * time.Millisecond }

func modeOf(claim *stored.Claim) stored.LockMode {
	switch {
	case claim.Limit != 0:
		return stored.LockMode_LOCK_MODE_COUNTED
	case claim.Shared:
		return stored.LockMode_LOCK_MODE_SHARED
	}
	return stored.LockMode_LOCK_MODE_EXCLUSIVE
}

func modeName(mode stored.LockMode) string {
	return strings.ToLower(strings.TrimPrefix(mode.String(), "LOCK_MODE_"))
}

// broken returns nil if a claim keeps to an owner's policy, and otherwise what words the rule that it breaks.
func broken(p *stored.LockPolicy, owner string, claim *stored.Claim) (rule func() string) {
	switch {
	case len(p.Modes) > 0 && !slices.Contains(p.Modes, modeOf(claim)):
		return func() string {
			names := make([]string, len(p.Modes))
			for i, mode := range p.Modes {
				names[i] = modeName(mode)
			}
			return fmt.Sprintf("modes: [%s], and this acquire is %s", strings.Join(names, ", "), modeName(modeOf(claim)))
		}
	case p.MaxPriority != nil && claim.Caller.Tenant != owner && claim.Priority > *p.MaxPriority:
		return func() string {
			return fmt.Sprintf("maxPriority: %d for other tenants, and this acquire has %d", *p.MaxPriority, claim.Priority)
		}
	case p.FreeOnExpiry != nil && !*p.FreeOnExpiry && claim.FreeOnExpiry:
		return func() string { return "freeOnExpiry: false, and this acquire asks for it" }
	case p.MaxHoldMs != 0 && claim.Terms.GetReserveMs() > p.MaxHoldMs:
		return func() string {
			return fmt.Sprintf("maxHold: %s, and this reservation would last %s", millis(p.MaxHoldMs), millis(claim.Terms.ReserveMs))
		}
	}
	return nil
}

func policyRefusal(name lockKey, p *stored.LockPolicy, rule func() string) *pb.Refusal {
	const named = 3
	return refusal.Invalid("%s has its owner's policy for %s, which says %s",
		name, strings.Join(p.Locks[:min(len(p.Locks), named)], ", "), rule())
}

// checkPolicies refuses a claim on locks by name that breaks a policy of one of them.
func (v *View) checkPolicies(claim *stored.Claim) *pb.Refusal {
	for _, lock := range claim.Locks {
		for _, policy := range v.objects.Policies(lock) {
			if rule := broken(policy, lock.Owner, claim); rule != nil {
				return policyRefusal(keyOfLock(lock), policy, rule)
			}
		}
	}
	return nil
}

// CheckLimit refuses the token of a hold that is past its limit. A new leader restarts every lease, so such a hold
// may not have lapsed yet.
func (v *View) CheckLimit(lock *stored.LockName, token uint64, now int64) *pb.Refusal {
	if hold, _ := v.findHold(lock, "", "", token); hold.GetUntil() == 0 || now < hold.Until {
		return nil
	}
	r := refusal.New(pb.Code_CODE_LOCK_LOST, "the hold on %s is over: %s", keyOfLock(lock), refusal.Ended(pb.Ending_ENDING_MAX_HOLD))
	r.Ending = pb.Ending_ENDING_MAX_HOLD
	return r
}

// shorter returns the lesser of two limits, of which 0 is none.
func shorter(a, b uint64) uint64 {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// markGranted gives a claim that is not stored yet its token, and the limits of its hold.
func (w *Writer) markGranted(claim *stored.Claim) {
	claim.State, claim.Token, claim.Granted, claim.Since = claimHeld, w.nextToken(), w.tx.Now, w.tx.Now
	longest, warnAfter := shorter(claim.Terms.GetMaxHoldMs(), claim.Terms.GetReserveMs()), uint64(0)
	for _, lock := range claim.Locks {
		for _, policy := range w.objects.Policies(lock) {
			longest, warnAfter = shorter(longest, policy.MaxHoldMs), shorter(warnAfter, policy.WarnAfterMs)
		}
	}
	if longest != 0 {
		claim.Until, claim.TtlMs = w.tx.Now+millis(longest).Microseconds(), uint32(min(uint64(claim.TtlMs), longest))
	}
	if warnAfter != 0 && !Reserves(claim) {
		claim.WarnAt = w.tx.Now + millis(warnAfter).Microseconds()
	}
}
