# The simulator; see docs/internals/simulator.md. What is not set here keeps the test's default.
SIM = $(GO) -C raftstore/sim test -vet=off -count=1 -timeout=0 $(TESTFLAGS)
SIM_FLAGS = $(if $(SEED),-seed='$(SEED)') $(if $(TRACE),-show='$(TRACE)')

.PHONY: sim sim-mutants

sim: ## Run Raft clusters in memory under random faults (SEED, RUNS, TRACE)
	@$(SIM) -run '^TestSchedules$$' $(SIM_FLAGS) -runs='$(or $(RUNS),1000)'

sim-mutants: ## Put three bugs back, and require the simulator to find each (SEED, RUNS, TRACE, MUTANT)
	@$(SIM) -run '^TestMutants$$/$(MUTANT)' -mutants $(SIM_FLAGS) $(if $(RUNS),-runs='$(RUNS)')
