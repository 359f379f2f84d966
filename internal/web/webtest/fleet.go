// Package webtest starts a cluster with data in it, for the tests of REST, MCP and the dashboard.
package webtest

import (
	"context"
	"crypto/rand"
	"embed"
	"fmt"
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

//go:embed testdata
var manifests embed.FS

// Fleet is a cluster with tenants, locks, runs and roles in it.
type Fleet struct {
	*cluster.Cluster
	Issuer *oidc.Issuer // nil with --insecure
	admin  pb.RecorderServiceClient
	cells  map[string]pb.RecorderServiceClient
	// These are run ids. Release, of platform/release, started Integration, of payments/integration.
	// Rebuild is a run of search/rebuild.
	Release, Integration, Rebuild string
}

// must is for seeding, which nothing can follow if it fails.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// NewKey returns a request key that has not been used.
func NewKey() *pb.RequestKey { return &pb.RequestKey{Id: rand.Text()} }

// Seeded runs and holds stay as they are, though no mite speaks for them.
const patientWithCells = "--interrupt-silent-after=24h"

// StartSecure starts three nodes with TLS and an OIDC issuer.
func StartSecure(t testing.TB, flags ...string) *Fleet {
	issuer := oidc.Start(t)
	f := newFleet(cluster.StartSecure(t, slices.Concat(issuer.Flags(), flags, []string{patientWithCells})...))
	f.Issuer = issuer
	return f
}

// StartInsecure starts nodes with --insecure.
func StartInsecure(t testing.TB, size int, flags ...string) *Fleet {
	return newFleet(cluster.New(t, size, append(flags, patientWithCells)...).StartAll())
}

func newFleet(c *cluster.Cluster) *Fleet {
	f := &Fleet{Cluster: c, admin: pb.NewRecorderServiceClient(c.Client(client.Config{}).Conn()), cells: map[string]pb.RecorderServiceClient{}}
	for _, cell := range []string{"cell-a", "cell-b"} {
		f.cells[cell] = f.admin
		if c.PKI != nil {
			f.cells[cell] = pb.NewRecorderServiceClient(c.Client(client.Config{TLS: c.PKI.Cell(cell).TLS()}).Conn())
		}
	}
	f.seedRoles()
	f.seedRuns()
	return f
}

// URL returns the address of a node's HTTP port.
func (f *Fleet) URL(node int) string {
	if f.PKI == nil {
		return "http://" + f.Nodes[node].HTTPAddress()
	}
	return "https://" + f.Nodes[node].HTTPAddress()
}

// As returns the cell of a tenant, and the caller that it is.
func (f *Fleet) As(tenant, job string) (pb.RecorderServiceClient, *pb.Caller) {
	cell := "cell-b"
	if tenant == "platform" {
		cell = "cell-a"
	}
	return f.cells[cell], &pb.Caller{Tenant: tenant, Job: job, Cell: cell, Instance: "pod-of-" + cell}
}

func (f *Fleet) seedRoles() {
	ctx := context.Background()
	for file, manager := range map[string]string{"fleet.yaml": "", "kubernetes.yaml": "kubernetes"} {
		objects := must(manifest.Load([]string{"-"}, must(manifests.Open("testdata/"+file))))
		must(f.admin.Apply(ctx, &pb.ApplyRequest{Key: NewKey(), Manager: manager, Objects: objects}))
	}
	hive := func(name string, state pb.FederationState, reason, message string) *pb.HiveStatus {
		return &pb.HiveStatus{Cluster: name, State: state, Reason: reason, Message: message, LastTransitionTime: timestamppb.Now()}
	}
	const federated, skipped, failed = pb.FederationState_FEDERATION_STATE_FEDERATED, pb.FederationState_FEDERATION_STATE_SKIPPED, pb.FederationState_FEDERATION_STATE_FAILED
	update := func(kind pb.Kind, name string, hives ...*pb.HiveStatus) *pb.StatusUpdate {
		return &pb.StatusUpdate{Kind: kind, Name: name, Status: &pb.ObjectStatus{ObservedGeneration: 3, Federation: hives}}
	}
	must(f.admin.SetStatus(ctx, &pb.SetStatusRequest{Key: NewKey(), Updates: []*pb.StatusUpdate{
		update(pb.Kind_KIND_VARROA_ROLE, "on-call", hive("hive-us", failed, "StaleJenkinsRoleDeleteFailed", "delete JenkinsRole varroa-fed-developer: forbidden")),
		update(pb.Kind_KIND_VARROA_ROLE_BINDING, "on-call",
			hive("hive-ap", federated, "Federated", ""), hive("hive-eu", federated, "Federated", ""), hive("hive-us", failed, "HiveUnavailable", "list JenkinsRoles: connection refused")),
		update(pb.Kind_KIND_VARROA_ROLE_BINDING, "search-readers",
			hive("hive-ap", skipped, "TenantScope", ""), hive("hive-eu", skipped, "TenantScope", ""), hive("hive-us", skipped, "TenantScope", "")),
	}}))
}

// Apply stores the objects of a manifest.
func (f *Fleet) Apply(text string) {
	objects := must(manifest.Load([]string{"-"}, strings.NewReader(text)))
	must(f.admin.Apply(context.Background(), &pb.ApplyRequest{Key: NewKey(), Objects: objects}))
}

// SeedPools adds the pool lab/rigs, which needs format 2.
func (f *Fleet) SeedPools() { f.Apply(string(must(manifests.ReadFile("testdata/pools.yaml")))) }

// SeedDevelopers binds the groups platform-devs, payments-devs and search-devs, each to the role developer in its tenant.
func (f *Fleet) SeedDevelopers() {
	for _, tenant := range []string{"platform", "payments", "search"} {
		f.Apply(fmt.Sprintf(`{apiVersion: varroa.dev/v1alpha1, kind: VarroaRoleBinding, metadata: {name: %s-devs}, spec: {
  roleRef: developer, subjects: [{kind: Group, name: %[1]s-devs}], scope: {tenants: [{name: %[1]s}]}}}`, tenant))
	}
}

func (f *Fleet) seedRuns() {
	ctx := context.Background()
	const success, unstable, failure = pb.RunResult_RUN_RESULT_SUCCESS, pb.RunResult_RUN_RESULT_UNSTABLE, pb.RunResult_RUN_RESULT_FAILURE
	cell, caller := f.As("payments", "")
	caller.Tenant = ""
	must(cell.ExportSchedules(ctx, &pb.ExportSchedulesRequest{Caller: caller, Key: NewKey(), Triggers: []*pb.UpstreamTrigger{
		{Tenant: "payments", Job: "integration", UpstreamTenant: "platform", UpstreamJob: "release", Result: success},
		{Tenant: "search", Job: "rebuild", UpstreamTenant: "platform", UpstreamJob: "release", Result: success},
		{Tenant: "payments", Job: "deploy", UpstreamTenant: "payments", UpstreamJob: "integration", Result: unstable},
		{Tenant: "search", Job: "indexer", UpstreamTenant: "platform", UpstreamJob: "images/base", Result: success},
		{Tenant: "search", Job: "ping", UpstreamTenant: "search", UpstreamJob: "pong", Result: failure},
		{Tenant: "search", Job: "pong", UpstreamTenant: "search", UpstreamJob: "ping", Result: success},
	}}))
	f.Complete("platform", f.Record("platform", "release", "Signing failed: the key has expired"), failure)
	f.Complete("platform", f.Record("platform", "images/base", "Rebuilt on Debian 13.2"), success)
	f.Rebuild = f.Record("search", "rebuild", "Reindexed 4.1M documents; 2 shards were slow")
	f.Complete("search", f.Rebuild, unstable)
	f.Record("team-pay/ci", "nightly/ledger", "")
	f.Release = f.Record("platform", "release", "Released 1.4.0 to the registry")
	f.Complete("platform", f.Release, success,
		&pb.Artifact{Path: "dist/app.tar.gz", Size: 48_211_310, Sha256: strings.Repeat("9f86d081", 8)},
		&pb.Artifact{Path: "dist/sbom.json", Size: 18_422, Sha256: strings.Repeat("2c26b46b", 8)})
	f.Integration = must(f.admin.GetRun(ctx, &pb.GetRunRequest{Run: f.Release})).Downstream[0].Id
}

// Record records a running build, and returns its id.
func (f *Fleet) Record(tenant, job, summary string) (run string) {
	cell, caller := f.As(tenant, job)
	run = must(cell.RecordRun(context.Background(), &pb.RecordRunRequest{
		Caller: caller, Key: NewKey(), Origin: rand.Text(), Url: "https://jenkins.example/job/1/", Parameters: []*pb.Parameter{{Name: "version", Value: "1.4.0"}},
	})).Run.Id
	must(cell.SummarizeRun(context.Background(), &pb.SummarizeRunRequest{Caller: caller, Key: NewKey(), Run: run, Summary: summary}))
	return run
}

// Start has the cell of a tenant take a pending run, and report it running.
func (f *Fleet) Start(tenant, run string) {
	cell, caller := f.As(tenant, "")
	must(cell.ClaimRun(context.Background(), &pb.ClaimRunRequest{Caller: caller, Key: NewKey(), Run: run}))
	must(cell.ReportRun(context.Background(), &pb.ReportRunRequest{Caller: caller, Run: run, State: pb.RunState_RUN_STATE_RUNNING}))
}

// Complete has the cell of a tenant report the end of a run.
func (f *Fleet) Complete(tenant, run string, result pb.RunResult, artifacts ...*pb.Artifact) {
	cell, caller := f.As(tenant, "")
	must(cell.ReportRun(context.Background(), &pb.ReportRunRequest{Caller: caller, Run: run, State: pb.RunState_RUN_STATE_COMPLETED, Result: result, Artifacts: artifacts}))
}

// Claim takes or queues for a lock, as a cell does, and returns what releases a hold.
func (f *Fleet) Claim(tenant, run, owner, name, note string) (release func()) {
	cell, caller := f.As(tenant, "")
	lock := &pb.LockName{Owner: owner, Name: name}
	token := must(cell.Acquire(context.Background(), &pb.AcquireRequest{Caller: caller, Key: NewKey(), Lock: lock, Run: run, Note: note, TtlMs: 3_600_000})).Token
	return func() {
		must(cell.Release(context.Background(), &pb.ReleaseRequest{Caller: caller, Key: NewKey(), Hold: &pb.Hold{Lock: lock, Run: run, Token: token}}))
	}
}

// Interrupt interrupts a run, which leaves its locks releasing.
func (f *Fleet) Interrupt(tenant, run string) {
	must(f.admin.InterruptRun(context.Background(), &pb.InterruptRunRequest{Caller: &pb.Caller{Tenant: tenant}, Key: NewKey(), Run: run}))
}

// SeedLocks leaves locks in every state, and some history.
func (f *Fleet) SeedLocks() {
	f.Claim("platform", "release-210", "platform", "deploy-prod", "Release 1.3.9")()
	f.Claim("payments", "deploy-87", "platform", "deploy-prod", "Ledger 2.8.1 to production")
	f.Claim("platform", "release-212", "platform", "deploy-prod", "Release 1.4.0")
	f.Claim("payments", "deploy-88", "platform", "deploy-prod", "Hotfix for the rounding of refunds")
	f.Interrupt("payments", "deploy-87")
	f.Claim("payments", "integration-530", "platform", "staging-eu", "End-to-end suite")
	f.Claim("search", "rebuild-41", "search", "index-swap", "Swapping the catalogue's index")
	f.Claim("team-pay/ci", "nightly-9", "team-pay/ci", "fixtures", "")
	must(f.admin.Freeze(context.Background(), &pb.FreezeRequest{Key: NewKey(), Lock: &pb.LockName{Owner: "payments", Name: "db-migrate"}, Reason: "Year-end close"}))
	f.Claim("payments", "migrate-19", "payments", "db-migrate", "Add an index to settlements")
}
