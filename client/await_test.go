package client

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestAwaitRunWarnsOnceAtTenMinutesAndGivesUpAfterADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, warnings := time.Now(), []time.Duration{}
		run, err := awaitRun(t.Context(), "r", func(*pb.Run) { warnings = append(warnings, time.Since(began)) }, func(ctx context.Context, park time.Duration) (*pb.Run, error) {
			// The recorder is away for the second hour.
			if time.Since(began).Truncate(time.Hour) == time.Hour {
				park = time.Hour
			}
			if pace.Sleep(ctx, park); ctx.Err() != nil {
				return nil, newError(refusal.Unavailable("away"), ctx.Err())
			}
			return &pb.Run{State: pb.RunState_RUN_STATE_RUNNING}, nil
		})
		if !errors.Is(err, ErrTimeout) || run.GetState() != pb.RunState_RUN_STATE_RUNNING || time.Since(began) != 24*time.Hour {
			t.Errorf("got %v and %v after %s", run, err, time.Since(began))
		}
		if len(warnings) != 1 || warnings[0] != 10*time.Minute {
			t.Errorf("warned after %v", warnings)
		}
	})
}
