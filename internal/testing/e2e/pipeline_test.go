package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi/testjenkins"
	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	"github.com/varroa-fleet/recorder/internal/pace"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// sidecar is the mite of a cell that has the name of its one tenant.
type sidecar struct {
	*process
	address, tokenFile string
	arguments          []string
}

func (f *fleet) mite(cell, gateways string, flags ...string) *sidecar {
	f.t.Helper()
	s := &sidecar{address: mitetest.FreeAddress(f.t), tokenFile: filepath.Join(f.t.TempDir(), "token")}
	s.arguments = slices.Concat([]string{
		"mite", "--cell", cell, "--instance", "pod", "--listen", s.address, "--token-file", s.tokenFile, "--endpoints", gateways,
	}, f.PKI.Cell(cell).Flags(), flags)
	s.start(f)
	return s
}

func (s *sidecar) start(f *fleet) {
	f.t.Helper()
	s.process = f.varroad(s.arguments...)
	mitetest.AwaitHealth(f.t, "http://"+s.address)
}

type miteAnswer struct {
	RunID, Result, Value string
	Token                uint64
}

// call repeats a request in the background, as the mite's manual says to, and returns what waits
// for the answer. With no body it is a GET.
func (s *sidecar) call(build, path, body string) (await func() miteAnswer) {
	f := s.f
	token, err := os.ReadFile(s.tokenFile)
	f.ok(err)
	status, text, done := 0, []byte(nil), make(chan struct{})
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	once := func() (int, []byte) {
		request, _ := http.NewRequestWithContext(f.ctx, method, "http://"+s.address+"/v1/"+path, strings.NewReader(body))
		request.Header = http.Header{"Authorization": {"Bearer " + strings.TrimSpace(string(token))}, "Varroa-Build": {build}}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0, nil
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if err != nil {
			return 0, nil
		}
		return response.StatusCode, text
	}
	go func() {
		defer close(done)
		for slices.Contains([]int{0, 202, 429, 503}, status) && pace.Sleep(f.ctx, 50*time.Millisecond) {
			status, text = once()
		}
	}()
	return func() (answer miteAnswer) {
		f.t.Helper()
		if f.await(done, path); status != http.StatusOK {
			f.t.Fatalf("%s got %d %s", path, status, text)
		}
		f.ok(json.Unmarshal(text, &answer))
		return answer
	}
}

func TestAPipelineWaitsThroughTheLossOfEveryHop(t *testing.T) {
	t.Parallel()
	f := newFleet(t, cluster.StartSecure(t))
	f.apply(team("platform", "payments"), team("payments"),
		placement("platform", "", &pb.TenantSlot{Name: "platform", Slots: 1}), placement("payments", "", &pb.TenantSlot{Name: "payments", Slots: 1}))
	first, a := f.gateway()
	second, b := f.gateway()
	jenkinsOf := func(tenant, job string) (*testjenkins.Server, *sidecar) {
		ci := testjenkins.Start(t)
		ci.AddJob(tenant+"/"+job, "version")
		return ci, f.mite(tenant, a+","+b, "--driver", "jenkins", "--jenkins-url", ci.URL, "--jenkins-user", ci.User, "--jenkins-token-file", ci.TokenFile)
	}
	theirs, producer := jenkinsOf("platform", "release")
	ours, consumer := jenkinsOf("payments", "deploy")
	platform := f.as("platform")
	awaitState := func(tenant string, state pb.RunState) (run *pb.Run) {
		t.Helper()
		c := f.as(tenant)
		cluster.Eventually(t, func() error {
			var runs []*pb.Run
			for run, err := range c.Runs(f.ctx, client.RunFilter{}) {
				if runs = append(runs, run); err != nil {
					return err
				}
			}
			if len(runs) != 1 || runs[0].State != state {
				return fmt.Errorf("%s has the runs %v, and not one that is %s", tenant, runs, state)
			}
			run = runs[0]
			return nil
		})
		return run
	}

	holder := f.hold(platform, "prod", "holder", client.TTL(3*patience))
	build := fmt.Sprintf("job=payments/deploy&number=1&started=%d", ours.Begin("payments/deploy", nil).Timestamp)
	locked := consumer.call(build, "lock", `{"requestId": "l", "tenant": "platform", "name": "prod"}`)
	built := consumer.call(build, "build", `{"requestId": "b", "tenant": "platform", "job": "release", "params": {"version": "1.4.0"}}`)
	caller := awaitState("payments", pb.RunState_RUN_STATE_RUNNING)
	f.AwaitLock("platform", "prod", "held holder", "waiting "+caller.Id)
	later := f.queue(f.ctx, platform, "prod", "later", client.TTL(3*patience))
	cluster.Eventually(t, func() error {
		if theirs.Dispatch(); len(theirs.Builds("platform/release")) == 0 {
			return errors.New("there is no build yet")
		}
		return nil
	})
	release := awaitState("platform", pb.RunState_RUN_STATE_RUNNING)

	f.Leader().Kill()
	first.kill()
	for _, mite := range []*sidecar{consumer, producer} {
		mite.kill()
		mite.start(f)
	}
	f.AwaitLock("platform", "prod", "held holder", "waiting "+caller.Id, "waiting later")
	theirs.Finish("platform/release", 1, "SUCCESS")
	if got := built(); got.RunID != release.Id || got.Result != "SUCCESS" {
		t.Fatalf("the wait for run %s gave %+v", release.Id, got)
	}

	// The grant comes while the waiter has no way to hear of it.
	consumer.kill()
	second.kill()
	f.ok(holder.Release(f.ctx))
	_, c := f.gateway()
	consumer.arguments = append(consumer.arguments, "--endpoints", c)
	consumer.start(f)
	token := locked().Token
	f.above(token, holder.Token())
	f.ExpectLock("platform", "prod", "held "+caller.Id, "waiting later")

	// After a hard kill, no one releases.
	ours.Finish("payments/deploy", 1, "ABORTED")
	f.above(later.granted().Token(), token)
	awaitState("payments", pb.RunState_RUN_STATE_COMPLETED)
	if run, builds := awaitState("platform", pb.RunState_RUN_STATE_COMPLETED), theirs.Builds("platform/release"); run.Upstream.GetTenant() != "payments" ||
		len(builds) != 1 || builds[0].Parameters["version"] != "1.4.0" || theirs.Waiting() != 0 {
		t.Fatalf("the run %v has the builds %v, and %d more in the queue", run, builds, theirs.Waiting())
	}
}
