// Package format works out which format of the cluster a message takes. It goes by the options
// since_format and droppable of the message's fields, so no other code lists what is new.
package format

import (
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Version numbers what a cluster's log, snapshots and backups may hold.
type Version uint32

const (
	// First is the format of a cluster whose format was never raised.
	First Version = 1
	// Second brought the raising of formats, and the guards against slips.
	Second Version = 2
	// Newest is the highest format that this program reads.
	Newest = Second
)

// Named returns the format that a node or a status names. One that names none has the first.
func Named(number uint32) Version { return max(First, Version(number)) }

// Schema has the formats of one type of message's fields.
type Schema struct {
	name   protoreflect.FullName
	fields []field // by number
}

type field struct {
	// since is 0 for a number that the message does not have.
	since     Version
	droppable bool
	message   *Schema
}

var schemas sync.Map // by protoreflect.FullName

// SchemaOf returns the schema of a message's type.
func SchemaOf(message proto.Message) *Schema {
	descriptor := message.ProtoReflect().Descriptor()
	known, _ := schemas.Load(descriptor.FullName())
	schema, ok := known.(*Schema)
	if !ok {
		schema = build(descriptor, map[protoreflect.FullName]*Schema{})
		schemas.Store(descriptor.FullName(), schema)
	}
	return schema
}

func build(message protoreflect.MessageDescriptor, built map[protoreflect.FullName]*Schema) *Schema {
	if schema := built[message.FullName()]; schema != nil {
		return schema
	}
	schema := &Schema{name: message.FullName()}
	built[schema.name] = schema
	for i := range message.Fields().Len() {
		descriptor := message.Fields().Get(i)
		f := field{since: Since(descriptor)}
		f.droppable, _ = proto.GetExtension(descriptor.Options(), pb.E_Droppable).(bool)
		if descriptor.Message() != nil {
			f.message = build(descriptor.Message(), built)
		}
		number := int(descriptor.Number())
		schema.fields = append(schema.fields, make([]field, max(0, number+1-len(schema.fields)))...)
		schema.fields[number] = f
	}
	return schema
}

// Since returns the format that brought a field.
func Since(descriptor protoreflect.FieldDescriptor) Version {
	number, _ := proto.GetExtension(descriptor.Options(), pb.E_SinceFormat).(uint32)
	return Named(number)
}

// Usage is what one encoded message has in it.
type Usage struct {
	// Uses is the newest format of any field, and Needs that of any field that cannot be dropped.
	Uses, Needs Version
	// Unknown names a message that has a field which this program does not know, or is "".
	Unknown protoreflect.FullName
}

// next splits off the first field of data. Its content is that of a field of bytes, or else nil.
// The field is the zero one if it is unknown or malformed.
func (s *Schema) next(data []byte) (f field, number protowire.Number, content, rest []byte) {
	number, kind, size := protowire.ConsumeTag(data)
	if size < 0 {
		return field{}, 0, nil, nil
	}
	data = data[size:]
	if kind == protowire.BytesType {
		content, size = protowire.ConsumeBytes(data)
	} else {
		size = protowire.ConsumeFieldValue(number, kind, data)
	}
	if size < 0 {
		return field{}, 0, nil, nil
	}
	if int(number) < len(s.fields) {
		f = s.fields[number]
	}
	return f, number, content, data[size:]
}

// Scan looks at every field of an encoded message, at any depth.
func (s *Schema) Scan(data []byte) Usage {
	usage := Usage{Uses: First, Needs: First}
	s.scan(data, &usage)
	return usage
}

func (s *Schema) scan(data []byte, usage *Usage) {
	for len(data) > 0 {
		var f field
		var content []byte
		// Every command is scanned on every node, and most fields have a tag of one byte, and a value or length of one.
		switch number, kind := int(data[0]>>3), protowire.Type(data[0]&7); {
		case len(data) < 2 || data[0]|data[1] >= 0x80 || number == 0 || number >= len(s.fields):
			f, _, content, data = s.next(data)
		case kind == protowire.VarintType:
			f, data = s.fields[number], data[2:]
		case kind == protowire.BytesType && int(data[1]) <= len(data)-2:
			f, content, data = s.fields[number], data[2:2+data[1]], data[2+data[1]:]
		default:
			f, _, content, data = s.next(data)
		}
		if f.since == 0 {
			usage.Unknown = s.name
		}
		usage.Uses = max(usage.Uses, f.since)
		if !f.droppable {
			usage.Needs = max(usage.Needs, f.since)
		}
		if f.message != nil {
			f.message.scan(content, usage)
		}
	}
}

// Lower returns an encoded message without the fields that a format lacks. Ask Scan first whether
// the message needs them.
func (s *Schema) Lower(data []byte, to Version) []byte {
	lowered := make([]byte, 0, len(data))
	for len(data) > 0 {
		f, number, content, rest := s.next(data)
		switch {
		case f.since > to:
		case f.message != nil:
			lowered = protowire.AppendTag(lowered, number, protowire.BytesType)
			lowered = protowire.AppendBytes(lowered, f.message.Lower(content, to))
		default:
			lowered = append(lowered, data[:len(data)-len(rest)]...)
		}
		data = rest
	}
	return lowered
}

// Message is a message with generated code.
type Message interface {
	proto.Message
	MarshalVT() ([]byte, error)
}

// Of is Scan for a message that is not encoded yet.
func Of(message Message) Usage {
	data, _ := message.MarshalVT() // generated code fails on nothing that these messages can hold
	return SchemaOf(message).Scan(data)
}
