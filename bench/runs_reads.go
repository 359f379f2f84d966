package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/varroa-fleet/recorder/bench/internal/cluster"
	"github.com/varroa-fleet/recorder/bench/internal/history"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/load"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// read asks about one job, and checks the answer: an empty one would be quick at any size.
type read func(ctx context.Context, c *client.Client, owner, job string) error

// reads measures calls on jobs at random.
func (b *runsBench) reads(ask read) func(context.Context, *cluster.Recorder) (load.Result, error) {
	return func(ctx context.Context, c *cluster.Recorder) (result load.Result, err error) {
		err = c.As(history.Reader, func(api *client.Client) (err error) {
			op := func(ctx context.Context) error {
				owner, job := b.fleet.Job(rand.N(b.fleet.Jobs()))
				return ask(ctx, api, owner, job)
			}
			result, err = load.Run(ctx, slices.Repeat([]load.Op{op}, b.o.Workers), b.o.plan())
			return err
		})
		return result, err
	}
}

func lastSuccessful(ctx context.Context, c *client.Client, owner, job string) error {
	run, _, err := c.LastSuccessful(ctx, owner, job)
	if err == nil && (run.GetJob() != job || run.GetResult() != pb.RunResult_RUN_RESULT_SUCCESS) {
		return fmt.Errorf("the last success of %s of %s is %v", job, owner, run)
	}
	return err
}

func pageOfRuns(ctx context.Context, c *client.Client, owner, job string) error {
	page, err := pb.NewRecorderServiceClient(c.Conn()).ListRuns(ctx, &pb.ListRunsRequest{
		Caller: &pb.Caller{Tenant: history.Reader}, Owner: owner, Job: job, Page: &pb.Page{Limit: pageRuns},
	})
	open := func(run *pb.Run) bool { return run.State != pb.RunState_RUN_STATE_COMPLETED }
	if err == nil && (len(page.Runs) != pageRuns || slices.ContainsFunc(page.Runs, open)) {
		return fmt.Errorf("the page of %s of %s does not have %d completed runs", job, owner, pageRuns)
	}
	return err
}
