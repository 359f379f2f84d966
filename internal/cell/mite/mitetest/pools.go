package mitetest

import (
	"context"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Awkward is a property that a shell, Groovy, JSON or Jenkins could each take for more than text.
const Awkward = " \"q\" 'x' $HOME ${PATH} $$ a=b `id` \\n \\u0041 \n\t é \u2028 🐝 \\"

// Rigs gives Platform the pool rigs and some policies, and exports all its locks to Payments. The members are rig-1
// to rig-3. The first has the properties "text" and "empty", and the last the label gpu=true.
func (w *World) Rigs(policies ...*pb.LockPolicy) {
	w.t.Helper()
	rigs := &pb.Pool{Name: "rigs", Members: []*pb.PoolMember{
		{Name: "rig-1", Properties: map[string]string{"text": Awkward, "empty": ""}},
		{Name: "rig-2", Properties: map[string]string{"port": "2"}},
		{Name: "rig-3", Labels: map[string]string{"gpu": "true"}},
	}}
	team := &pb.TeamSpec{
		Exports: []*pb.Export{{Locks: []string{"*"}, Callers: []string{w.Payments}}},
		Locks:   &pb.LockRules{Pools: []*pb.Pool{rigs}, Policies: policies},
	}
	_, err := w.Admin.Apply(context.Background(), &pb.Object{Name: w.Platform, Spec: &pb.Object_Team{Team: team}})
	Check(w.t, err)
}
