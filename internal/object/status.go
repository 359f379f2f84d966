package object

import pb "github.com/varroa-fleet/recorder/rpc/recorderv1"

// Hives counts the hives in an object's status that are in one state.
func Hives(o *pb.Object, state pb.FederationState) int {
	count := 0
	for _, hive := range o.GetStatus().GetFederation() {
		if hive.GetState() == state {
			count++
		}
	}
	return count
}
