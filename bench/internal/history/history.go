// Package history makes up the builds of a fleet, and stores them: through the API, or much faster
// by applying the same commands to a state machine of its own. Build i is always the same.
package history

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// JobsOfTenant is how many jobs each tenant has. Two of them are busy.
	JobsOfTenant = 20
	busyOfTenant = 2
	// Reader is the tenant to which every job is exported.
	Reader = "bench"

	exported = "services/*"
	callers  = 256
)

// Fleet is its tenants, each on a cell of its own.
type Fleet []string

// Jobs returns how many there are in all.
func (f Fleet) Jobs() int { return len(f) * JobsOfTenant }

// Job returns the tenant and the path of one of them. The busy ones come first.
func (f Fleet) Job(i int) (tenant, job string) {
	return f[i%len(f)], "services/app-" + strconv.Itoa(i/len(f))
}

// Enough returns how many builds give every job so many of its own.
func (f Fleet) Enough(ofEachJob int) int { return 2 * f.Jobs() * ofEachJob }

func cellOf(tenant string) string { return "cell-" + tenant }

// build returns the two calls of a mite for a build that its Jenkins started. They lack the key and
// the run's id. Every other build goes to one of the busy jobs.
func (f Fleet) build(i int) (*pb.RecordRunRequest, *pb.ReportRunRequest) {
	among := []int{f.Jobs(), len(f) * busyOfTenant}[i%2]
	tenant, job := f.Job(i / 2 % among)
	caller := &pb.Caller{Tenant: tenant, Job: job, Cell: cellOf(tenant), Instance: "5f0c1f0e-7b1d-4c53-9a57-0d6a3c1e8b42"}
	version, digest := fmt.Sprintf("1.%d.%d", i/1000, i%1000), sha256.Sum256(fmt.Append(nil, i))
	random := rand.New(rand.NewPCG(uint64(i), 0))

	parameters := []*pb.Parameter{
		{Name: "branch", Value: "main"}, {Name: "commit", Value: fmt.Sprintf("%x", digest[:20])},
		{Name: "environment", Value: "staging"}, {Name: "version", Value: version},
	}
	record := &pb.RecordRunRequest{
		Caller: caller, Origin: "build-" + strconv.Itoa(i), Parameters: parameters[:random.IntN(len(parameters)+1)],
		Url: fmt.Sprintf("https://%s.example.com/job/%s/%d/", caller.Cell, job, i),
	}
	report := &pb.ReportRunRequest{Caller: caller, State: pb.RunState_RUN_STATE_COMPLETED, Result: pb.RunResult_RUN_RESULT_SUCCESS}
	switch luck := random.IntN(100); {
	case luck < 12:
		report.Result = pb.RunResult_RUN_RESULT_FAILURE
	case luck < 17:
		report.Result = pb.RunResult_RUN_RESULT_UNSTABLE
	case luck < 20:
		report.Result = pb.RunResult_RUN_RESULT_ABORTED
	default:
		for _, kind := range []string{"jar", "sbom.json"}[:random.IntN(3)] {
			digest = sha256.Sum256(digest[:])
			report.Artifacts = append(report.Artifacts, &pb.Artifact{
				Path: "dist/app-" + version + "." + kind, Size: random.Uint64N(100 << 20), Sha256: fmt.Sprintf("%x", digest),
			})
		}
	}
	return record, report
}

// Send stores the builds from first to before end through the API, many at once.
func (f Fleet) Send(ctx context.Context, c *client.Client, first, end int) error {
	recorder := pb.NewRecorderServiceClient(c.Conn())
	builds, calls := errgroup.WithContext(ctx)
	builds.SetLimit(callers)
	for i := first; i < end && calls.Err() == nil; i++ {
		builds.Go(func() error {
			record, report := f.build(i)
			record.Key = c.NewKey()
			recorded, err := recorder.RecordRun(calls, record)
			if err == nil {
				report.Run = recorded.Run.Id
				_, err = recorder.ReportRun(calls, report)
			}
			return err
		})
	}
	if err := builds.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
