package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/client"
	sidecar "github.com/varroa-fleet/recorder/internal/cell/mite/cell"
	"github.com/varroa-fleet/recorder/internal/pace"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	heartbeatEvery = 15 * time.Second
	// busyJob runs throughout and holds the lock, and idleJob waits for a trigger.
	busyJob, idleJob = "deploy", "release"
)

// mite makes the calls of a cell's sidecar, and runs no build.
type mite struct {
	tenant string
	client *client.Client
	cell   *sidecar.Cell
	run    string
	lock   *client.Lock

	dials, calls, failed atomic.Int64
	loops                sync.WaitGroup
}

func cellOf(tenant string) string { return "cell-" + tenant }

// newMite has one gateway's address, as it would behind a load balancer.
func newMite(tenant, gateway string) (m *mite, err error) {
	m = &mite{tenant: tenant}
	name, instance := cellOf(tenant), "pod-"+tenant
	m.client, err = client.New(client.Config{
		Endpoints: []string{gateway}, Tenant: tenant, Cell: name, Instance: instance,
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			m.dials.Add(1)
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
	})
	if err != nil {
		return nil, err
	}
	m.cell = sidecar.New(name, instance, m.client, slog.New(slog.DiscardHandler))
	m.cell.Recorder = pb.NewRecorderServiceClient(countedConn{m.client.Conn(), m})
	return m, nil
}

// countedConn gives each call a mite's time, and counts those that fail.
type countedConn struct {
	grpc.ClientConnInterface
	mite *mite
}

func (c countedConn) Invoke(ctx context.Context, method string, request, response any, opts ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, sidecar.CallTimeout)
	defer cancel()
	err := c.ClientConnInterface.Invoke(ctx, method, request, response, opts...)
	c.mite.calls.Add(1)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) && c.mite.failed.Add(1) == 1 {
		progress("%s: %s: %v", c.mite.cell.Name, method, err)
	}
	return err
}

// start returns once a build holds its lock. The loops go on until ctx ends.
func (m *mite) start(ctx context.Context) error {
	if err := m.beat(ctx); err != nil {
		return fmt.Errorf("send a heartbeat: %w", err)
	}
	m.loops.Go(func() { m.cell.Follow(ctx) })
	m.loops.Go(func() { m.takeTriggers(ctx) })
	m.loops.Go(func() {
		// Real mites did not start together, so some beat at any moment.
		for pause := rand.N(heartbeatEvery); pace.Sleep(ctx, pause); pause = heartbeatEvery {
			_ = m.beat(ctx) // counted
		}
	})
	recorded, err := m.cell.Recorder.RecordRun(ctx, &pb.RecordRunRequest{Caller: m.cell.Caller(m.tenant, busyJob), Key: m.cell.NewKey()})
	if err != nil {
		return fmt.Errorf("record a run: %w", err)
	}
	m.run = recorded.Run.Id
	m.lock, err = m.client.TryAcquire(ctx, "production", client.Run(m.run), client.Job(busyJob))
	return err
}

func (m *mite) beat(ctx context.Context) error {
	_, err := m.cell.Recorder.Heartbeat(ctx, &pb.HeartbeatRequest{Caller: m.cell.Caller("", "")})
	return err
}

func (m *mite) takeTriggers(ctx context.Context) {
	for ctx.Err() == nil {
		if m.poll(ctx) != nil { // counted
			pace.Sleep(ctx, 500*time.Millisecond)
		}
	}
}

// poll claims the runs that arrive, and reports each a success at once.
func (m *mite) poll(ctx context.Context) error {
	recorder, caller := m.cell.Recorder, m.cell.Caller(m.tenant, idleJob)
	polled, err := recorder.PollTriggers(ctx, &pb.PollTriggersRequest{Caller: m.cell.Caller("", ""), ParkMs: uint32(sidecar.Park.Milliseconds())})
	for _, run := range polled.GetRuns() {
		if _, err := recorder.ClaimRun(ctx, &pb.ClaimRunRequest{Caller: caller, Key: m.cell.NewKey(), Run: run.Id}); err != nil {
			return err
		}
		report := &pb.ReportRunRequest{Caller: caller, Run: run.Id, State: pb.RunState_RUN_STATE_COMPLETED, Result: pb.RunResult_RUN_RESULT_SUCCESS}
		if _, err := recorder.ReportRun(ctx, report); err != nil {
			return err
		}
	}
	return err
}
