package fsm

import (
	"github.com/varroa-fleet/recorder/fsm/state"
	"github.com/varroa-fleet/recorder/fsm/stored"
)

// runTables are those of recorded runs. A sequence is a run's place among all of them.
type runTables struct {
	runFiles state.Table[*stored.RunFiles] // run, tenant
	origins  state.Table[*stored.Ref]      // fingerprint of a trigger key or an origin → run
	jobs     state.Table[*stored.Job]      // tenant, job

	runsOfFleet  state.Table[*stored.Ref] // sequence → run
	runsOfTenant state.Table[*stored.Ref] // tenant, sequence → run
	runsOfJob    state.Table[*stored.Ref] // tenant, job, sequence → run
	downstream   state.Table[*stored.Ref] // upstream run, sequence → run
	runsOfCell   state.Table[*stored.Ref] // cell, instance, mark, sequence → run that is not completed

	pending      state.Table[*stored.Pending] // tenant, sequence
	pendingUsage state.Table[*stored.Usage]   // tenant

	subscribers     state.Table[*stored.Ref] // producer's tenant and job, subscriber's → nothing
	schedulesOfCell state.Table[*stored.Ref] // cell, subscriber's tenant and job → nothing
}

func declareRunTables(s *state.Store) runTables {
	return runTables{
		runFiles:        state.NewTable[stored.RunFiles](s, "run_files"),
		origins:         state.NewTable[stored.Ref](s, "run_origins"),
		jobs:            state.NewTable[stored.Job](s, "jobs"),
		runsOfFleet:     state.NewTable[stored.Ref](s, "runs_of_fleet"),
		runsOfTenant:    state.NewTable[stored.Ref](s, "runs_of_tenant"),
		runsOfJob:       state.NewTable[stored.Ref](s, "runs_of_job"),
		downstream:      state.NewTable[stored.Ref](s, "runs_downstream"),
		runsOfCell:      state.NewTable[stored.Ref](s, "runs_of_cell"),
		pending:         state.NewTable[stored.Pending](s, "pending"),
		pendingUsage:    state.NewTable[stored.Usage](s, "pending_usage"),
		subscribers:     state.NewTable[stored.Ref](s, "subscribers"),
		schedulesOfCell: state.NewTable[stored.Ref](s, "schedules_of_cell"),
	}
}

func jobKey(tenant, job string) string { return tenant + sep + job }

// The marks of runsOfCell.
const (
	markActive      = "a"
	markInterrupted = "i"
)
