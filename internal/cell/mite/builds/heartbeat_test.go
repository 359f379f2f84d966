package builds

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/internal/cell/mite/cell"
	"github.com/varroa-fleet/recorder/internal/version"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

type heartbeats struct {
	pb.RecorderServiceClient
	hear func(*pb.HeartbeatRequest)
}

func (h heartbeats) Heartbeat(_ context.Context, r *pb.HeartbeatRequest, _ ...grpc.CallOption) (*pb.HeartbeatResponse, error) {
	h.hear(r)
	return &pb.HeartbeatResponse{}, nil
}

func TestOnlyALastingObstacleBringsAnEarlyHeartbeat(t *testing.T) {
	const none, noSlot = pb.Obstacle_OBSTACLE_UNSPECIFIED, pb.Obstacle_OBSTACLE_NO_SLOT
	for name, c := range map[string]struct {
		full func(at time.Duration) bool
		want []string
	}{
		"idle": {func(time.Duration) bool { return false }, []string{"0s false", "15s false"}},
		"full for a while": {
			func(at time.Duration) bool { return at >= 4*time.Second && at < 5*time.Second },
			[]string{"0s false", "4.5s true", "6.5s false"},
		},
		"busy, with gaps": {
			func(at time.Duration) bool { return at%time.Second != 0 },
			[]string{"0s false", "2s true", "17s true"},
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, got := time.Now(), []string{}
			recorder := heartbeats{hear: func(r *pb.HeartbeatRequest) {
				got = append(got, fmt.Sprint(time.Since(began), r.Obstacle == noSlot))
			}}
			r := &Runner{cfg: Config{Poll: time.Second}, cell: &cell.Cell{Recorder: recorder}, log: slog.Default()}
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			r.beat(ctx, func() pb.Obstacle { return map[bool]pb.Obstacle{true: noSlot, false: none}[c.full(time.Since(began))] })
			if !slices.Equal(got, c.want) {
				t.Errorf("%s: the heartbeats are %q, and not %q", name, got, c.want)
			}
		})
	}
}

func (f *fixture) waitsFor(id string, obstacle pb.Obstacle) {
	f.Helper()
	f.until(obstacle.String(), func() bool { return f.run(id).WaitingFor.GetObstacle() == obstacle })
}

func TestAPendingRunLearnsItsObstacleFromTheMite(t *testing.T) {
	f := execFixture(t, gated)
	first, second, exec := f.trigger("gated"), f.trigger("gated"), f.cfg
	for obstacle, cfg := range map[pb.Obstacle]Config{
		pb.Obstacle_OBSTACLE_NO_DRIVER:  {},
		pb.Obstacle_OBSTACLE_NO_JENKINS: {Driver: Jenkins, JenkinsURL: brokenJenkins(t)},
	} {
		f.cfg, f.cfg.Poll = cfg, exec.Poll
		stop := f.start("a")
		f.waitsFor(first, obstacle)
		stop()
	}
	f.cfg, f.cfg.MaxBuilds = exec, 1
	f.start("a")
	f.waitsFor(second, pb.Obstacle_OBSTACLE_NO_SLOT)
	f.touch("go")
	f.ends(second, "SUCCESS", "")
	f.until("a cell with a version and no obstacle", func() bool {
		for c, err := range f.user.Cells(t.Context()) {
			if f.must(err); c.Name == f.name {
				return c.Version == version.String() && c.Obstacle == pb.Obstacle_OBSTACLE_UNSPECIFIED
			}
		}
		return false
	})
}

func brokenJenkins(t *testing.T) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(server.Close)
	return server.URL
}
