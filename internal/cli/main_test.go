package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/supervise"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestMain(m *testing.M) {
	if supervise.IsGuard() {
		os.Exit(Main(os.Args[1:]))
	}
	if strings.HasSuffix(os.Args[0], ".test") && signal.Ignored(syscall.SIGINT) {
		// A test run in a script's background must not pass that on.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGINT)
	}
	testscript.Main(m, map[string]func(){"varroactl": func() { os.Exit(Main(os.Args[1:])) }})
}

func TestOffline(t *testing.T) {
	runScripts(t, "testdata/offline", fmt.Sprintf("127.0.0.1:%d", refusingPort(t)))
}

// TestHealthyCluster holds all that can share one cluster. Each part has tenants of its own.
func TestHealthyCluster(t *testing.T) {
	t.Parallel()
	nodes := cluster.Start(t)
	t.Run("scripts", func(t *testing.T) { runScripts(t, "testdata/cluster", strings.Join(nodes.Endpoints(), ",")) })
	for name, test := range map[string]func(*user){
		"queue":            testQueueIsReportedAndLeftOnASignal,
		"forwarding":       testSignalEndsTheCommandAndReleases,
		"leftovers":        testLeftoversAreDeadBeforeTheNextStarts,
		"fence-leftovers":  testFenceStopsLeftovers,
		"early-release":    testCommandOutlivesALeaseThatItGaveUp,
		"unprintable":      testAcquireThatCannotPrintLeavesNothing,
		"blocked-stderr":   testBlockedStderrHoldsNothingUp,
		"interrupted-run":  testInterruptedRunIsStoppedBeforeTheNextStarts,
		"cut-off":          testCutOffHolderIsDeadBeforeTheNextStarts,
		"frozen":           testFrozenHolderIsDeadBeforeTheNextStarts,
		"killed":           testKilledHolderTakesItsCommandAlong,
		"killed-nested":    testKilledHolderFreesNestedLocks,
		"killed-reentry":   testKilledReentryLeavesTheOuterHold,
		"killed-cut-off":   testGuardThatCannotReleaseSaysSo,
		"killed-pool":      testKilledHolderFreesItsMembers,
		"leftover-pool":    testPoolAcquireThatIsCutOffPrintsWhatFreesIt,
		"pool-slip":        testTakingAPoolsNameAsALockIsRemarkedOn,
		"max-hold":         testCommandIsStoppedBeforeTheLimitOfItsHold,
		"proxy":            testHTTPSProxyIsUsed,
		"fence-paused":     testFenceNamesAPausedHolder,
		"elect":            testElectionPassesOnAfterASignalAndAKill,
		"deposed":          testDeposedLeaderCampaignsAgain,
		"unconfirmed":      testUnconfirmedReleaseKeepsTheStatus,
		"terminal":         testCommandUsesTheTerminal,
		"leftover":         testAcquireThatIsCutOffPrintsWhatFreesIt,
		"unprintable-key":  testKeyedAcquireThatCannotPrintKeepsTheHold,
		"namesake":         testTakingOnesOwnLockOfAnExportedNameIsRemarkedOn,
		"leader":           testLeaderWatchPrintsEachChange,
		"value-on-screen":  testValueStaysTextOnATerminal,
		"deadlock":         testOppositeNestingIsADeadlock,
		"pending":          testWaitSaysWhyARunIsPending,
		"leaving":          testLeavingAWaitSaysHowTheRunStands,
		"awaited":          testBuildThatWantsItsCallersLockIsADeadlock,
		"watch":            testWatchPrintsEachChangeAtOnce,
		"fence":            testFenceWaitsForLowerTokensAndBarsThem,
		"fence-killed":     testFenceOutlastsAKilledVarroactl,
		"fence-daemon":     testFenceIsNotKeptByADaemon,
		"backup-on-screen": testBackupOnATerminal,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newUser(t, nodes, name))
		})
	}
}

// refusingPort returns a port that refuses connections, and that nobody else can take meanwhile.
func refusingPort(t *testing.T) int {
	t.Helper()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Close(fd) })
	syscall.CloseOnExec(fd)
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	address, err := syscall.Getsockname(fd)
	bound, ok := address.(*syscall.SockaddrInet4)
	if !ok {
		t.Fatal(err)
	}
	return bound.Port
}

func TestEndpoints(t *testing.T) {
	port := strconv.Itoa(refusingPort(t))
	for _, c := range []struct {
		args         string
		status       int
		want, unless string
	}{
		{"locks list", 1, "varroad dev", ""},
		{"--tenant t locks run db --timeout 0.1 -- true", 125, "varroad dev", ""},
		{"locks list --endpoints localhost:" + port, 1, "UNAVAILABLE", "varroad dev"},
		{"locks list --endpoints 0.0.0.0:" + port, 1, "--insecure", "UNAVAILABLE"},
		{"locks list --insecure --endpoints 0.0.0.0:" + port, 1, "UNAVAILABLE", "--insecure"},
		{"locks list --endpoints http://localhost:" + port, 1, "host:port", ""},
	} {
		var stdout, stderr bytes.Buffer
		a := &app{stdout: &stdout, stderr: &stderr, getenv: func(string) string { return "" }, defaultEndpoints: "127.0.0.1:" + port}
		status := a.execute(t.Context(), strings.Fields("--request-timeout 0.1 "+c.args))
		if said := stderr.String(); status != c.status || !strings.Contains(said, c.want) || c.unless != "" && strings.Contains(said, c.unless) {
			t.Errorf("%s: status %d, want %d and %q in:\n%s", c.args, status, c.status, c.want, said)
		}
	}
}

func runScripts(t *testing.T, dir, endpoints string) {
	t.Helper()
	testscript.Run(t, testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("VARROA_ENDPOINTS", endpoints)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": scriptExits, "await": scriptAwait, "capture": scriptCapture, "claim": scriptClaim,
			"report": scriptReport,
		},
	})
}

// exits STATUS PROGRAM ARG...
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want status %s", err, args[0])
	}
}

// await TEXT PROGRAM ARG... runs the program until it prints the text.
func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	for giveUp := time.Now().Add(cluster.Patience); time.Now().Before(giveUp); time.Sleep(20 * time.Millisecond) {
		if ts.Check(ts.Exec(args[1], args[2:]...)); strings.Contains(ts.ReadFile("stdout"), args[0]) {
			return
		}
	}
	ts.Fatalf("%q never came", args[0])
}

// capture VARIABLE PATTERN sets the variable to the pattern's group in stdout.
func scriptCapture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("stdout does not match %s", args[1])
		return
	}
	ts.Setenv(args[0], match[1])
}

// claim RUN TENANT CELL has the instance "pod" of a cell take a run, as its mite would.
func scriptClaim(ts *testscript.TestScript, _ bool, args []string) {
	asMite(ts, func(ctx context.Context, recorder pb.RecorderServiceClient, key *pb.RequestKey) error {
		caller := &pb.Caller{Tenant: args[1], Cell: args[2], Instance: "pod"}
		_, err := recorder.ClaimRun(ctx, &pb.ClaimRunRequest{Caller: caller, Key: key, Run: args[0]})
		return err
	})
}

// report RUN TENANT CELL has that instance report a run that it has taken as running.
func scriptReport(ts *testscript.TestScript, _ bool, args []string) {
	asMite(ts, func(ctx context.Context, recorder pb.RecorderServiceClient, _ *pb.RequestKey) error {
		caller := &pb.Caller{Tenant: args[1], Cell: args[2], Instance: "pod"}
		_, err := recorder.ReportRun(ctx, &pb.ReportRunRequest{Caller: caller, Run: args[0], State: pb.RunState_RUN_STATE_RUNNING})
		return err
	})
}

func asMite(ts *testscript.TestScript, call func(context.Context, pb.RecorderServiceClient, *pb.RequestKey) error) {
	c, err := client.New(client.Config{Endpoints: strings.Split(ts.Getenv("VARROA_ENDPOINTS"), ",")})
	ts.Check(err)
	defer c.Close()
	ctx, cancel := context.WithTimeout(context.Background(), cluster.Patience)
	defer cancel()
	_, err = c.WhoAmI(ctx) // a key needs a node's stamp
	ts.Check(err)
	ts.Check(call(ctx, pb.NewRecorderServiceClient(c.Conn()), c.NewKey()))
}
