package view

import (
	"github.com/varroa-fleet/recorder/internal/manifest"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// ListedObject is the manifest of a role or a binding, with its hives counted by state.
type ListedObject struct {
	manifest.Document
	HivesFederated int `json:"hivesFederated"`
	HivesSkipped   int `json:"hivesSkipped"`
	HivesFailed    int `json:"hivesFailed"`
}

// NewListedObject returns the view of an object in a list.
func NewListedObject(o *pb.Object) ListedObject {
	hives := map[pb.FederationState]int{}
	for _, hive := range o.GetStatus().GetFederation() {
		hives[hive.State]++
	}
	return ListedObject{
		Document:       manifest.FromObject(o),
		HivesFederated: hives[pb.FederationState_FEDERATION_STATE_FEDERATED],
		HivesSkipped:   hives[pb.FederationState_FEDERATION_STATE_SKIPPED],
		HivesFailed:    hives[pb.FederationState_FEDERATION_STATE_FAILED],
	}
}
