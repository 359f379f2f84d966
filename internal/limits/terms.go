package limits

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// KnownTerms reports whether this version knows every field of terms, at any depth. To ignore one
// would grant a lock on other terms than its caller asked for.
func KnownTerms(terms *pb.Terms) bool {
	if terms == nil {
		return true
	}
	encoded, err := terms.MarshalVT()
	known := &pb.Terms{}
	err = cmp.Or(err, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(encoded, known))
	return err == nil && known.SizeVT() == len(encoded)
}

// NonEmptyTerms returns nil for terms that say nothing, so that they take no bytes where they are stored.
func NonEmptyTerms(terms *pb.Terms) *pb.Terms {
	if terms.SizeVT() == 0 {
		return nil
	}
	return terms
}
