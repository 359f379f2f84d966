package fsm

import (
	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Screen returns the refusal that a command would get now for who its caller is, so that it need
// not enter the log. It knows the commands that are frequent or large, and lets the others pass.
// The rules check again when they apply a command.
func (v View) Screen(cmd *stored.Command) (r *pb.Refusal) {
	m, caller := v.m, cmd.Caller
	switch op := cmd.Op.(type) {
	case *stored.Command_Acquire:
		return m.checkAcquire(caller, op.Acquire.Locks...)
	case *stored.Command_Withdraw:
		key := KeyOf(op.Withdraw.Run, caller.Tenant, cmd.RequestId)
		return m.checkWithdraw(caller, key, m.claims.Get(string(key)))
	case *stored.Command_Release:
		_, r = m.findToRelease(caller, op.Release)
	case *stored.Command_Apply:
		r = m.checkApply(caller, op.Apply)
	case *stored.Command_SetStatus:
		r = m.checkSetStatus(caller, op.SetStatus)
	}
	if r != nil && m.receipts.Get(receiptKey(cmd)) != nil {
		return nil // a copy gets its first outcome
	}
	return r
}
