package wire

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// ServeSession sends a session's replies, and its state whenever that changes and at each Pulse,
// until ctx ends or the stream fails. state also returns a channel that its next change closes.
func ServeSession(ctx context.Context, stream pb.RecorderService_SessionServer, replies *Outbox[*pb.Reply], state func() (*pb.NodeState, <-chan struct{})) error {
	pulse := time.NewTicker(Pulse)
	defer pulse.Stop()
	frame := func(replies []*pb.Reply) error { return stream.Send(&pb.SessionResponse{Replies: replies}) }
	var changed <-chan struct{}
	sendState := func() error {
		var now *pb.NodeState
		now, changed = state()
		// Replies first: news of another term makes the client give up on its open calls.
		return errors.Join(replies.Flush(frame), stream.Send(&pb.SessionResponse{State: now}))
	}
	err := sendState()
	for err == nil {
		select {
		case <-replies.Ready():
			err = replies.Flush(frame)
		case <-changed:
			err = sendState()
		case <-pulse.C:
			err = sendState()
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return err
}

// NewResponse returns an empty response for a method such as "/package.Service/Method".
func NewResponse(method string) (proto.Message, error) {
	name := protoreflect.FullName(strings.ReplaceAll(method[1:], "/", "."))
	descriptor, err := protoregistry.GlobalFiles.FindDescriptorByName(name)
	if err != nil {
		return nil, err
	}
	signature, ok := descriptor.(protoreflect.MethodDescriptor)
	if !ok {
		return nil, protoregistry.NotFound
	}
	response, err := protoregistry.GlobalTypes.FindMessageByName(signature.Output().FullName())
	if err != nil {
		return nil, err
	}
	return response.New().Interface(), nil
}
