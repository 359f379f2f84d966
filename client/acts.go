package client

import pb "github.com/varroa-fleet/recorder/rpc/recorderv1"

// ActOption adjusts an act that can touch the work of others.
type ActOption func(*act)

type act struct{ force, keepHeld, pattern bool }

func newAct(opts []ActOption) (a act) {
	for _, opt := range opts {
		opt(&a)
	}
	return a
}

// Force goes ahead in spite of a refusal that protects someone else's work, and says so in the audit log.
// It is for [Client.EndRun], [Client.ConfirmGone], [Client.Delete], [Client.Freeze], [Client.Unreserve] and
// [Cluster.Resume].
func Force() ActOption { return func(a *act) { a.force = true } }

// Pattern makes [Client.Freeze] and [Client.Thaw] take the name as a glob, for every lock that matches it now or later.
func Pattern() ActOption { return func(a *act) { a.pattern = true } }

func (a act) target(owner, name string) *pb.LockName {
	if a.pattern {
		return &pb.LockName{Owner: owner, Name: name, Kind: pb.LockKind_LOCK_KIND_PATTERN}
	}
	return &pb.LockName{Owner: owner, Name: name}
}

// KeepHeld makes [Client.ConfirmGone] leave each hold whose lease still runs, since a step on an agent can
// outlive its controller. A later call frees the holds that have turned releasing since.
func KeepHeld() ActOption { return func(a *act) { a.keepHeld = true } }
