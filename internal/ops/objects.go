package ops

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/object"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Objects is a page of objects of one kind, by name.
type Objects struct {
	Items []view.ListedObject `json:"items"`
	More
}

// ListObjects lists roles or bindings, each with its counts of hives.
func (o Ops) ListObjects(ctx context.Context, kind pb.Kind, q Page) (list Objects, r *pb.Refusal) {
	list.Items, list.More, r = fill(q, view.NewListedObject, func(page *pb.Page) ([]*pb.Object, string, error) {
		response, err := o.recorder.ListObjects(ctx, &pb.ListObjectsRequest{Caller: o.caller, Page: page, Kind: kind})
		return response.GetObjects(), response.GetNextCursor(), err
	})
	return list, r
}

// ObjectRef names one object.
type ObjectRef struct {
	Name string `json:"name" jsonschema:"the object's name"`
}

// GetObject returns an object's manifest, with its status.
func (o Ops) GetObject(ctx context.Context, kind pb.Kind, ref ObjectRef) (manifest.Document, *pb.Refusal) {
	if ref.Name == "" {
		return manifest.Document{}, refusal.Invalid("the name is empty")
	}
	response, err := o.recorder.ListObjects(ctx, &pb.ListObjectsRequest{Caller: o.caller, Kind: kind, Name: ref.Name})
	if err != nil {
		return manifest.Document{}, refusal.From(err)
	}
	if len(response.Objects) == 0 {
		return manifest.Document{}, refusal.New(pb.Code_CODE_NOT_FOUND, "there is no %s %q", object.KindName(kind), ref.Name)
	}
	return manifest.FromObject(response.Objects[0]), nil
}

// Changed says what a write did to an object.
type Changed struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Change string `json:"change" jsonschema:"created, configured, unchanged or deleted"`
}

// PutObject stores a manifest in JSON. It replaces only the version that the manifest names, and
// with none it only creates, so that no one's edit is overwritten unseen.
func (o Ops) PutObject(ctx context.Context, kind pb.Kind, ref ObjectRef, text []byte) (Changed, *pb.Refusal) {
	stored, err := manifest.FromJSON(text)
	if err != nil {
		return Changed{}, refusal.Invalid("%v", err)
	}
	if object.KindOf(stored) != kind || stored.Name != ref.Name {
		return Changed{}, refusal.Invalid("the manifest is of %s, and the call is for the %s %.253q", object.Describe(stored), object.KindName(kind), ref.Name)
	}
	var versioned struct {
		Metadata struct{ ResourceVersion string }
	}
	if err = json.Unmarshal(text, &versioned); err == nil && versioned.Metadata.ResourceVersion != "" {
		stored.Version, err = strconv.ParseUint(versioned.Metadata.ResourceVersion, 10, 64)
	}
	if err != nil {
		return Changed{}, refusal.Invalid("the manifest must be JSON, with metadata.resourceVersion as the string that the recorder gave")
	}
	response, err := o.recorder.Apply(ctx, &pb.ApplyRequest{Caller: o.caller, Key: o.newKey(), Objects: []*pb.Object{stored}, CheckVersions: true})
	if err != nil {
		return Changed{}, refusal.From(err)
	}
	return Changed{object.KindName(kind), ref.Name, wordOf(response.Changes[0].String(), "CHANGE_")}, nil
}

// Deletion names an object to delete.
type Deletion struct {
	ObjectRef
	ResourceVersion uint64 `json:"resourceVersion,omitempty" jsonschema:"delete only if the object still has this version"`
}

// DeleteObject removes an object, unless a program keeps it and would only bring it back.
func (o Ops) DeleteObject(ctx context.Context, kind pb.Kind, in Deletion) (Changed, *pb.Refusal) {
	// If it cannot be read, the deletion has its own refusal or is the recorder's to allow.
	if found, _ := o.GetObject(ctx, kind, in.ObjectRef); found.Status.Manager != "" && found.Status.Manager != object.BuiltInManager {
		return Changed{}, refusal.New(pb.Code_CODE_CONFLICT, "the %s %q is kept by %s; delete it there", found.Kind, in.Name, found.Status.Manager)
	}
	_, err := o.recorder.DeleteObject(ctx, &pb.DeleteObjectRequest{Caller: o.caller, Key: o.newKey(), Kind: kind, Name: in.Name, Version: in.ResourceVersion})
	return Changed{object.KindName(kind), in.Name, "deleted"}, refusal.From(err)
}
