package client_test

import (
	"errors"
	"net"
	"slices"
	"testing"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// revoking refuses every acquire, as a leader does when the export goes between a grant and its
// answer. A real cluster cannot be made to hit that moment.
type revoking struct {
	pb.UnimplementedRecorderServiceServer
	withdrawn chan string
}

func (r revoking) Session(stream pb.RecorderService_SessionServer) error {
	err := stream.Send(&pb.SessionResponse{State: &pb.NodeState{Reach: pb.Reach_REACH_DIRECT, Term: 1, Stamp: 1, ClusterId: "c"}})
	for err == nil {
		var frame *pb.SessionRequest
		if frame, err = stream.Recv(); err != nil {
			break
		}
		var replies []*pb.Reply
		for _, call := range frame.Calls {
			reply := &pb.Reply{Id: call.Id, Response: &pb.Reply_Withdraw{Withdraw: &pb.WithdrawResponse{}}}
			if acquire := call.GetAcquire(); acquire != nil {
				reply.Response = &pb.Reply_Refusal{Refusal: &pb.Refusal{Code: pb.Code_CODE_CROSS_TENANT, ClaimRemains: acquire.Run == "granted"}}
			} else {
				r.withdrawn <- call.GetWithdraw().GetRun()
			}
			replies = append(replies, reply)
		}
		err = stream.Send(&pb.SessionResponse{Replies: replies})
	}
	return err
}

func TestARefusalThatLeavesAClaimIsFollowedByAWithdrawal(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, leader := grpc.NewServer(grpc.WaitForHandlers(true)), revoking{withdrawn: make(chan string, 64)}
	pb.RegisterRecorderServiceServer(server, leader)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	c, err := client.New(client.Config{Endpoints: []string{listener.Addr().String()}, Tenant: "guest"})
	if err != nil {
		t.Fatal(err)
	}
	for _, run := range []string{"fresh", "granted"} {
		if _, err := c.Acquire(t.Context(), "deploy", client.Run(run)); !errors.Is(err, client.ErrCrossTenant) {
			t.Errorf("run %s got %v", run, err)
		}
	}
	_ = c.Close()
	server.Stop()
	close(leader.withdrawn)
	var runs []string
	for run := range leader.withdrawn {
		runs = append(runs, run)
	}
	if !slices.Equal(slices.Compact(runs), []string{"granted"}) {
		t.Errorf("the withdrawn runs are %q, want only granted", runs)
	}
}
