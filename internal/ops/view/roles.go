package view

import (
	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/object"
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
	return ListedObject{
		Document:       manifest.FromObject(o),
		HivesFederated: object.Hives(o, pb.FederationState_FEDERATION_STATE_FEDERATED),
		HivesSkipped:   object.Hives(o, pb.FederationState_FEDERATION_STATE_SKIPPED),
		HivesFailed:    object.Hives(o, pb.FederationState_FEDERATION_STATE_FAILED),
	}
}
