package locks

import (
	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/objects"
	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// HasClaimsOn reports whether the instance of a key has a hold or a wait.
func (v *View) HasClaimsOn(instance string) bool { return v.byInstance.HasPrefix(instance + sep) }

// NextClaimant returns the key of the first instance, not before from, that has a claim, or "".
func (v *View) NextClaimant(from string) string { return v.byInstance.NextGroup("", from, 2) }

// IsHolding reports whether the instance of a key has a hold that is not releasing.
func (v *View) IsHolding(instance string) bool {
	for key := range v.byInstance.Scan(instance+sep, "") {
		if v.mustClaim(ClaimKey(key[len(instance+sep):])).State == claimHeld {
			return true
		}
	}
	return false
}

func instanceClaimKey(caller *stored.Caller, key ClaimKey) string {
	return objects.InstanceKey(caller.Cell, caller.Instance) + sep + string(key)
}

// ConfirmGone fences an instance on an operator's word, and ends its claims.
func (w *Writer) ConfirmGone(caller *stored.Caller, op *stored.ConfirmGone) (*stored.Receipt, *pb.Refusal) {
	key := objects.InstanceKey(op.Cell, op.Instance)
	var claims []KeyedClaim
	for indexKey := range w.byInstance.Scan(key+sep, "") {
		claims = append(claims, w.mustClaim(ClaimKey(indexKey[len(key+sep):])))
	}
	if r := w.checkConfirmGone(caller, op.Cell, claims); r != nil {
		return nil, r
	}
	if w.objects.InstanceRow(key).GetGone() {
		return &stored.Receipt{}, nil
	}
	w.objects.MarkGone(key)
	w.tx.Audit(caller, &stored.Audit{
		Action: "cell.confirmed_gone", Target: op.Cell + "/" + op.Instance, Reason: DescribeFreed(claims),
	})
	return w.EndAll(claims, stored.Ending_ENDING_INSTANCE_GONE), nil
}

// checkConfirmGone takes the permission to force a release, on the cell and on each lock to be
// freed. A cell that has no Placement is in no scope but the fleet.
func (v *View) checkConfirmGone(caller *stored.Caller, cell string, claims []KeyedClaim) *pb.Refusal {
	const act = "confirm an instance gone"
	if v.objects.Rights(caller).OnCell(v.objects.Placement(cell))&access.LocksRelease == 0 {
		return access.Denied(caller, act,
			"%s on the fleet, or in a controller scope that has cell %s", access.LocksRelease, cell)
	}
	return v.CheckForce(caller, claims, act)
}
