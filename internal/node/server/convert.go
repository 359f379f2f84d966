package server

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func convertAll[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, one := range from {
		to[i] = convert(one)
	}
	return to
}

// storedObject keeps only what an object's writer may choose.
func storedObject(o *pb.Object) *stored.Object {
	return twin(&stored.Object{}, &pb.Object{Name: o.Name, Labels: o.Labels, Spec: o.Spec})
}

func publicObject(o *stored.Object) *pb.Object { return twin(&pb.Object{}, o) }

// twin fills a stored message from the public one whose fields have the same names, or the reverse.
// It copies field by field, so a field that this version does not know is never stored. It uses
// reflection, which is too slow for the lock path.
func twin[M proto.Message](to M, from proto.Message) M {
	target := to.ProtoReflect()
	for source, value := range from.ProtoReflect().Range {
		switch field := target.Descriptor().Fields().ByName(source.Name()); {
		case source.IsMap():
			storeLabels(target.Mutable(field).List(), value.Map())
		case field.IsMap():
			publishLabels(target.Mutable(field).Map(), value.List())
		case field.IsList():
			list := target.Mutable(field).List()
			for i := range value.List().Len() {
				list.Append(twinValue(list.NewElement(), value.List().Get(i)))
			}
		default:
			target.Set(field, twinValue(target.NewField(field), value))
		}
	}
	return to
}

// twinValue converts a value to the type of empty. A time is stored as Unix microseconds.
func twinValue(empty, value protoreflect.Value) protoreflect.Value {
	from, isMessage := value.Interface().(protoreflect.Message)
	to, wantsMessage := empty.Interface().(protoreflect.Message)
	switch {
	case isMessage && wantsMessage:
		twin(to.Interface(), from.Interface())
		return empty
	case isMessage:
		at, _ := from.Interface().(*timestamppb.Timestamp)
		return protoreflect.ValueOfInt64(at.AsTime().UnixMicro())
	case wantsMessage:
		return protoreflect.ValueOfMessage(timestamp(value.Int()).ProtoReflect())
	}
	return value
}

// storeLabels sorts labels by key, so that equal objects are equal bytes.
func storeLabels(to protoreflect.List, from protoreflect.Map) {
	labels := map[string]string{}
	for key, value := range from.Range {
		labels[key.String()] = value.String()
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		to.Append(protoreflect.ValueOfMessage((&stored.Label{Key: key, Value: labels[key]}).ProtoReflect()))
	}
}

func publishLabels(to protoreflect.Map, from protoreflect.List) {
	for i := range from.Len() {
		label, _ := from.Get(i).Message().Interface().(*stored.Label)
		to.Set(protoreflect.ValueOfString(label.Key).MapKey(), protoreflect.ValueOfString(label.Value))
	}
}
