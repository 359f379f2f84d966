package ops

import (
	"errors"
	"testing"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestCompareHashes(t *testing.T) {
	for _, c := range []struct {
		hashes []string
		want   error
	}{
		{[]string{"a", "a", "a"}, nil},
		{[]string{"a", "b", "a"}, client.ErrInternal},
		{[]string{"a", "", "b"}, client.ErrInternal},
		{[]string{"a", "", "a"}, client.ErrUnavailable},
		{nil, client.ErrInternal},
	} {
		response := &pb.VerifyResponse{}
		for _, hash := range c.hashes {
			response.Replicas = append(response.Replicas, &pb.ReplicaHash{Hash: hash})
		}
		if got := compareHashes(response); !errors.Is(got.Failure, c.want) || got.Consistent != (c.want == nil) {
			t.Errorf("%q gave %+v, want %v", c.hashes, got, c.want)
		}
	}
}
