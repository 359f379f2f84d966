package web

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	"github.com/varroa-fleet/recorder/internal/testing/oidc"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// fleet is a cluster with tenants, locks, runs and roles in it.
type fleet struct {
	*cluster.Cluster
	issuer *oidc.Issuer // nil with --insecure
	admin  pb.RecorderServiceClient
	cells  map[string]pb.RecorderServiceClient
	// release is a run of platform/release, which started one of payments/integration.
	release, integration, rebuild string
}

// must is for seeding, which nothing can follow if it fails.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() *pb.RequestKey { return &pb.RequestKey{Id: rand.Text()} }

// Seeded runs and holds stay as they are, though no mite speaks for them.
const patientWithCells = "--interrupt-silent-after=24h"

func secureFleet(t testing.TB, flags ...string) *fleet {
	issuer := oidc.Start(t)
	f := newFleet(cluster.StartSecure(t, slices.Concat(issuer.Flags(), flags, []string{patientWithCells})...))
	f.issuer = issuer
	return f
}

func insecureFleet(t testing.TB, size int, flags ...string) *fleet {
	return newFleet(cluster.New(t, size, append(flags, patientWithCells)...).StartAll())
}

func newFleet(c *cluster.Cluster) *fleet {
	f := &fleet{Cluster: c, admin: pb.NewRecorderServiceClient(c.Client(client.Config{}).Conn()), cells: map[string]pb.RecorderServiceClient{}}
	for _, cell := range []string{"cell-a", "cell-b"} {
		if f.cells[cell] = f.admin; c.PKI != nil {
			f.cells[cell] = pb.NewRecorderServiceClient(c.Client(client.Config{TLS: c.PKI.Cell(cell).TLS()}).Conn())
		}
	}
	f.seedRoles()
	f.seedRuns()
	return f
}

// url returns the address of a node's HTTP port.
func (f *fleet) url(node int) string {
	if f.PKI == nil {
		return "http://" + f.Nodes[node].HTTPAddress()
	}
	return "https://" + f.Nodes[node].HTTPAddress()
}

// as returns the cell of a tenant, and the caller that it is.
func (f *fleet) as(tenant, job string) (pb.RecorderServiceClient, *pb.Caller) {
	cell := "cell-b"
	if tenant == "platform" {
		cell = "cell-a"
	}
	return f.cells[cell], &pb.Caller{Tenant: tenant, Job: job, Cell: cell, Instance: "pod-of-" + cell}
}

func (f *fleet) seedRoles() {
	ctx := context.Background()
	for file, manager := range map[string]string{"fleet.yaml": "", "kubernetes.yaml": "kubernetes"} {
		must(f.admin.Apply(ctx, &pb.ApplyRequest{Key: newKey(), Manager: manager, Objects: must(manifest.Load([]string{"testdata/" + file}, nil))}))
	}
	hive := func(name string, state pb.FederationState, reason, message string) *pb.HiveStatus {
		return &pb.HiveStatus{Cluster: name, State: state, Reason: reason, Message: message, LastTransitionTime: timestamppb.Now()}
	}
	const federated, skipped, failed = pb.FederationState_FEDERATION_STATE_FEDERATED, pb.FederationState_FEDERATION_STATE_SKIPPED, pb.FederationState_FEDERATION_STATE_FAILED
	update := func(kind pb.Kind, name string, hives ...*pb.HiveStatus) *pb.StatusUpdate {
		return &pb.StatusUpdate{Kind: kind, Name: name, Status: &pb.ObjectStatus{ObservedGeneration: 3, Federation: hives}}
	}
	must(f.admin.SetStatus(ctx, &pb.SetStatusRequest{Key: newKey(), Updates: []*pb.StatusUpdate{
		update(pb.Kind_KIND_VARROA_ROLE, "on-call", hive("hive-us", failed, "StaleJenkinsRoleDeleteFailed", "delete JenkinsRole varroa-fed-developer: forbidden")),
		update(pb.Kind_KIND_VARROA_ROLE_BINDING, "on-call",
			hive("hive-ap", federated, "Federated", ""), hive("hive-eu", federated, "Federated", ""), hive("hive-us", failed, "HiveUnavailable", "list JenkinsRoles: connection refused")),
		update(pb.Kind_KIND_VARROA_ROLE_BINDING, "search-readers",
			hive("hive-ap", skipped, "TenantScope", ""), hive("hive-eu", skipped, "TenantScope", ""), hive("hive-us", skipped, "TenantScope", "")),
	}}))
}

func (f *fleet) seedRuns() {
	ctx := context.Background()
	const success, unstable, failure = pb.RunResult_RUN_RESULT_SUCCESS, pb.RunResult_RUN_RESULT_UNSTABLE, pb.RunResult_RUN_RESULT_FAILURE
	cell, caller := f.as("payments", "")
	caller.Tenant = ""
	must(cell.ExportSchedules(ctx, &pb.ExportSchedulesRequest{Caller: caller, Key: newKey(), Triggers: []*pb.UpstreamTrigger{
		{Tenant: "payments", Job: "integration", UpstreamTenant: "platform", UpstreamJob: "release", Result: success},
		{Tenant: "search", Job: "rebuild", UpstreamTenant: "platform", UpstreamJob: "release", Result: success},
		{Tenant: "payments", Job: "deploy", UpstreamTenant: "payments", UpstreamJob: "integration", Result: unstable},
		{Tenant: "search", Job: "indexer", UpstreamTenant: "platform", UpstreamJob: "images/base", Result: success},
		{Tenant: "search", Job: "ping", UpstreamTenant: "search", UpstreamJob: "pong", Result: failure},
		{Tenant: "search", Job: "pong", UpstreamTenant: "search", UpstreamJob: "ping", Result: success},
	}}))
	f.complete("platform", f.record("platform", "release", "Signing failed: the key has expired"), failure)
	f.complete("platform", f.record("platform", "images/base", "Rebuilt on Debian 13.2"), success)
	f.rebuild = f.record("search", "rebuild", "Reindexed 4.1M documents; 2 shards were slow")
	f.complete("search", f.rebuild, unstable)
	f.record("team-pay/ci", "nightly/ledger", "")
	f.release = f.record("platform", "release", "Released 1.4.0 to the registry")
	f.complete("platform", f.release, success,
		&pb.Artifact{Path: "dist/app.tar.gz", Size: 48_211_310, Sha256: strings.Repeat("9f86d081", 8)},
		&pb.Artifact{Path: "dist/sbom.json", Size: 18_422, Sha256: strings.Repeat("2c26b46b", 8)})
	f.integration = must(f.admin.GetRun(ctx, &pb.GetRunRequest{Run: f.release})).Downstream[0].Id
}

func (f *fleet) record(tenant, job, summary string) (run string) {
	cell, caller := f.as(tenant, job)
	run = must(cell.RecordRun(context.Background(), &pb.RecordRunRequest{
		Caller: caller, Key: newKey(), Origin: rand.Text(), Url: "https://jenkins.example/job/1/", Parameters: []*pb.Parameter{{Name: "version", Value: "1.4.0"}},
	})).Run.Id
	must(cell.SummarizeRun(context.Background(), &pb.SummarizeRunRequest{Caller: caller, Key: newKey(), Run: run, Summary: summary}))
	return run
}

func (f *fleet) complete(tenant, run string, result pb.RunResult, artifacts ...*pb.Artifact) {
	cell, caller := f.as(tenant, "")
	must(cell.ReportRun(context.Background(), &pb.ReportRunRequest{Caller: caller, Run: run, State: pb.RunState_RUN_STATE_COMPLETED, Result: result, Artifacts: artifacts}))
}

// claim takes or queues for a lock, as a cell does, and returns what releases a hold.
func (f *fleet) claim(tenant, run, owner, name, note string) (release func()) {
	cell, caller := f.as(tenant, "")
	lock := &pb.LockName{Owner: owner, Name: name}
	token := must(cell.Acquire(context.Background(), &pb.AcquireRequest{Caller: caller, Key: newKey(), Lock: lock, Run: run, Note: note, TtlMs: 3_600_000})).Token
	return func() {
		must(cell.Release(context.Background(), &pb.ReleaseRequest{Caller: caller, Key: newKey(), Hold: &pb.Hold{Lock: lock, Run: run, Token: token}}))
	}
}

func (f *fleet) interrupt(tenant, run string) {
	must(f.admin.InterruptRun(context.Background(), &pb.InterruptRunRequest{Caller: &pb.Caller{Tenant: tenant}, Key: newKey(), Run: run}))
}

// seedLocks leaves locks in every state, and some history.
func (f *fleet) seedLocks() {
	f.claim("platform", "release-210", "platform", "deploy-prod", "Release 1.3.9")()
	f.claim("payments", "deploy-87", "platform", "deploy-prod", "Ledger 2.8.1 to production")
	f.claim("platform", "release-212", "platform", "deploy-prod", "Release 1.4.0")
	f.claim("payments", "deploy-88", "platform", "deploy-prod", "Hotfix for the rounding of refunds")
	f.interrupt("payments", "deploy-87")
	f.claim("payments", "integration-530", "platform", "staging-eu", "End-to-end suite")
	f.claim("search", "rebuild-41", "search", "index-swap", "Swapping the catalogue's index")
	f.claim("team-pay/ci", "nightly-9", "team-pay/ci", "fixtures", "")
	must(f.admin.Freeze(context.Background(), &pb.FreezeRequest{Key: newKey(), Lock: &pb.LockName{Owner: "payments", Name: "db-migrate"}, Reason: "Year-end close"}))
	f.claim("payments", "migrate-19", "payments", "db-migrate", "Add an index to settlements")
}
