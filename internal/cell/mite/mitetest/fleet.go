// Package mitetest runs a mite against a real recorder, for the tests of its API and of the Jenkins
// library. The test itself plays the cell at the other end.
package mitetest

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Fleet is a recorder whose blob tier is a plain HTTP server, which a test can make lie or stall.
type Fleet struct {
	*cluster.Cluster
	blobs sync.Map // of http.HandlerFunc, by the SHA-256 that ends an object's key
}

// StartFleet runs a recorder of one node, which is all that a mite can tell apart.
func StartFleet(t testing.TB) *Fleet {
	t.Helper()
	f := &Fleet{}
	store := httptest.NewServer(http.HandlerFunc(f.serveBlob))
	t.Cleanup(store.Close)
	keys := t.TempDir()
	Check(t, os.WriteFile(filepath.Join(keys, "access-key"), []byte("access"), 0o600))
	Check(t, os.WriteFile(filepath.Join(keys, "secret-key"), []byte("secret"), 0o600))
	f.Cluster = cluster.New(t, 1, "--blobs-mode", "s3", "--blobs-endpoint", store.URL,
		"--blobs-bucket", "artifacts", "--blobs-credentials-dir", keys).StartAll()
	return f
}

// StartFleetWith runs a recorder with only the given flags.
func StartFleetWith(t testing.TB, flags ...string) *Fleet {
	t.Helper()
	return &Fleet{Cluster: cluster.New(t, 1, flags...).StartAll()}
}

func (f *Fleet) serveBlob(w http.ResponseWriter, r *http.Request) {
	stored, _ := f.blobs.Load(path.Base(r.URL.Path))
	if serve, ok := stored.(http.HandlerFunc); ok && r.URL.Query().Has("X-Amz-Signature") {
		serve(w, r)
		return
	}
	http.NotFound(w, r)
}

// Store returns the record of a file, which the blob tier now has.
func (f *Fleet) Store(path, content string) *pb.Artifact {
	sum := sha256.Sum256([]byte(content))
	a := &pb.Artifact{Path: path, Size: uint64(len(content)), Sha256: hex.EncodeToString(sum[:])}
	f.Serve(a, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, content) })
	return a
}

// Serve replaces how the blob tier answers for a file.
func (f *Fleet) Serve(a *pb.Artifact, serve http.HandlerFunc) { f.blobs.Store(a.Sha256, serve) }

// BlobRefusal is an answer of S3 to a download, with the code that a copy must then fail with.
type BlobRefusal struct {
	Status          int
	S3Code, Message string
	Code            string
}

// BlobRefusals holds every way to copy an artifact to the same rules.
var BlobRefusals = []BlobRefusal{
	{http.StatusNotFound, "NoSuchKey", "The specified key does not exist.", "NOT_FOUND"},
	{http.StatusForbidden, "AccessDenied", "Access Denied", "NOT_FOUND"},
	{http.StatusForbidden, "AccessDenied", "Request has expired", "UNAVAILABLE"},
	{http.StatusForbidden, "SignatureDoesNotMatch", "Check your key and signing method.", "NOT_CONFIGURED"},
	{http.StatusMovedPermanently, "PermanentRedirect", "Use the specified endpoint.", "NOT_CONFIGURED"},
	{http.StatusNotImplemented, "NotImplemented", "A status that curl does not retry.", "UNAVAILABLE"},
}

func (b BlobRefusal) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "<Error><Code>"+b.S3Code+"</Code><Message>"+b.Message+"</Message></Error>", b.Status)
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// World is two tenants of a fleet, each on a cell of its own name. Platform exports its job release
// and its lock deploy-prod to Payments, whose cell has the mite.
type World struct {
	*cluster.Cluster
	Fleet              *Fleet
	Platform, Payments string
	Admin              *client.Client
	Mite               *Mite

	t          testing.TB
	recorder   pb.RecorderServiceClient
	generation uint64
}

// World returns tenants that no other test has. The mite is not started yet.
func (f *Fleet) World(t testing.TB) *World {
	t.Helper()
	return f.WorldOf(t, cluster.Unique("platform"), cluster.Unique("payments"))
}

// WorldOf is World with given names.
func (f *Fleet) WorldOf(t testing.TB, platform, payments string) *World {
	t.Helper()
	w := &World{Cluster: f.For(t), Fleet: f, Platform: platform, Payments: payments, t: t}
	w.Admin = w.Client(client.Config{})
	w.recorder = pb.NewRecorderServiceClient(w.Admin.Conn())
	w.Mite = newMite(t, payments, f.Endpoints()[0])
	w.Export(true)
	w.Place(platform, &pb.TenantSlot{Name: platform})
	w.Place(payments, &pb.TenantSlot{Name: payments})
	return w
}

// MiteOf returns a mite for another cell. It is not started yet.
func (w *World) MiteOf(cell string) *Mite { return newMite(w.t, cell, w.Endpoints()[0]) }

// Names puts the world's tenants in place of the words platform and payments.
func (w *World) Names(text string) string {
	return strings.NewReplacer("platform", w.Platform, "payments", w.Payments).Replace(text)
}

// Export grants or revokes all that Platform exports.
func (w *World) Export(granted bool) {
	w.t.Helper()
	team := &pb.TeamSpec{}
	if callers := []string{w.Payments}; granted {
		team.Exports = []*pb.Export{{Job: "release", Callers: callers}, {Locks: []string{"deploy-prod"}, Callers: callers}}
	}
	_, err := w.Admin.Apply(context.Background(), &pb.Object{Name: w.Platform, Spec: &pb.Object_Team{Team: team}})
	Check(w.t, err)
}

// Place replaces a cell's Placement.
func (w *World) Place(cell string, tenants ...*pb.TenantSlot) {
	w.t.Helper()
	for _, slot := range tenants {
		slot.Slots = max(slot.Slots, 1)
	}
	w.generation++
	placement := &pb.PlacementSpec{Generation: w.generation, Tenants: tenants}
	_, err := w.Admin.Apply(context.Background(), &pb.Object{Name: cell, Spec: &pb.Object_Placement{Placement: placement}})
	Check(w.t, err)
}

// Hold takes a tenant's own lock as the run "other", and returns what releases it.
func (w *World) Hold(tenant, name string) (release func()) {
	w.t.Helper()
	lock, err := w.Client(client.Config{Tenant: tenant}).Acquire(context.Background(), name, client.Run("other"), client.TTL(2*cluster.Patience))
	Check(w.t, err)
	return func() { Check(w.t, lock.Release(context.Background())) }
}

// Runs returns a tenant's runs in full, newest first.
func (w *World) Runs(tenant string) (runs []*pb.Run) {
	w.t.Helper()
	for row, err := range w.Admin.Runs(context.Background(), client.RunFilter{Owner: tenant}) {
		Check(w.t, err)
		run, err := w.Admin.GetRun(context.Background(), row.Id)
		Check(w.t, err)
		runs = append(runs, run)
	}
	return runs
}

// Claim waits for a run that is sent to a tenant's cell, and claims it as that cell.
func (w *World) Claim(tenant string) (run *pb.Run) {
	w.t.Helper()
	cluster.Eventually(w.t, func() error {
		polled, err := w.recorder.PollTriggers(context.Background(), &pb.PollTriggersRequest{Caller: &pb.Caller{Cell: tenant, Instance: Instance}, ParkMs: 1000})
		if len(polled.GetRuns()) == 0 {
			return errors.Join(errors.New("no run was sent to "+tenant), err)
		}
		run = polled.Runs[0]
		return nil
	})
	_, err := w.recorder.ClaimRun(context.Background(), &pb.ClaimRunRequest{Caller: cellOf(run), Key: w.Admin.NewKey(), Run: run.Id})
	Check(w.t, err)
	return run
}

func cellOf(run *pb.Run) *pb.Caller {
	return &pb.Caller{Tenant: run.Tenant, Cell: run.Tenant, Instance: Instance}
}

// Report moves a claimed run to a state short of completed.
func (w *World) Report(run *pb.Run, state pb.RunState) {
	w.t.Helper()
	_, err := w.recorder.ReportRun(context.Background(), &pb.ReportRunRequest{Caller: cellOf(run), Run: run.Id, State: state, Url: "https://jenkins.example/1/"})
	Check(w.t, err)
}

// Complete ends a claimed run.
func (w *World) Complete(run *pb.Run, result pb.RunResult, artifacts ...*pb.Artifact) {
	w.t.Helper()
	w.Report(run, pb.RunState_RUN_STATE_RUNNING)
	_, err := w.recorder.ReportRun(context.Background(), &pb.ReportRunRequest{
		Caller: cellOf(run), Run: run.Id, State: pb.RunState_RUN_STATE_COMPLETED, Result: result, Artifacts: artifacts,
	})
	Check(w.t, err)
}

// Start triggers a tenant's job, and claims the run as that tenant's cell.
func (w *World) Start(tenant, job string) *pb.Run {
	w.t.Helper()
	_, err := w.Client(client.Config{Tenant: tenant}).Trigger(context.Background(), client.Trigger{Job: job})
	Check(w.t, err)
	return w.Claim(tenant)
}

// Release gives Platform's job release a successful run.
func (w *World) Release(artifacts ...*pb.Artifact) *pb.Run {
	w.t.Helper()
	run := w.Start(w.Platform, "release")
	w.Complete(run, pb.RunResult_RUN_RESULT_SUCCESS, artifacts...)
	return run
}
