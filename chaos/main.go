//go:build linux

// Command chaos runs real varroad processes under faults, and checks what their clients saw.
// docs/internals/chaos.md describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/build"
	"github.com/varroa-fleet/recorder/chaos/internal/faults"
	"github.com/varroa-fleet/recorder/chaos/internal/job"
	"github.com/varroa-fleet/recorder/chaos/internal/mutants"
	"github.com/varroa-fleet/recorder/chaos/internal/network"
	"github.com/varroa-fleet/recorder/chaos/internal/suite"
)

const (
	statusFailed    = 1
	statusNoVerdict = 2
	maxClients      = 1000
	// maxBudget is the most that still cuts the workload's commands short.
	maxBudget = 4
)

func main() {
	if job.Called() {
		os.Exit(job.Main())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A second Ctrl-C ends the process at once. Its children and namespaces go with it.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	opts, err := parse(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	passed := false
	if err == nil {
		passed, err = opts.execute(ctx, stdout)
	}
	switch {
	case ctx.Err() != nil:
		_, _ = fmt.Fprintln(stderr, "chaos: interrupted, so there is no verdict")
		return statusNoVerdict
	case err != nil:
		_, _ = fmt.Fprintln(stderr, "chaos:", err)
		return statusNoVerdict
	case !passed:
		return statusFailed
	}
	return 0
}

type options struct {
	suite.Config
	out     string
	upgrade bool
	mutants []mutants.Mutant
}

func parse(args []string, stderr io.Writer) (*options, error) {
	o := &options{}
	flags := flag.NewFlagSet("chaos", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Uint64Var(&o.Seed, "seed", 0, "chooses the faults and the clients' calls; 0 draws one")
	flags.DurationVar(&o.Duration, "duration", 2*time.Minute, "for how long faults begin")
	faultList := flags.String("faults", "all", "the `names` of the faults, with commas between")
	flags.BoolVar(&o.Mix, "mix", true, "let faults overlap")
	kind := flags.String("network", "auto", "namespaces, proxies, or auto: namespaces if they are possible")
	flags.StringVar(&o.LogStore, "log", "bolt", "the Raft log: bolt or wal")
	flags.IntVar(&o.Clients, "clients", 12, "how many clients the workload has")
	flags.IntVar(&o.Budget, "budget", 2, "the nodes' --entry-budget, which cuts commands short; 0 leaves their default")
	flags.BoolVar(&o.TLS, "tls", false, "turn on TLS, and keep replacing the certificates, the authority and the gossip key")
	flags.BoolVar(&o.upgrade, "upgrade", false, "begin on the latest release, and upgrade among the faults")
	flags.BoolVar(&o.Disasters, "disasters", true, "end with restores and the loss of every disk")
	flags.StringVar(&o.out, "out", filepath.Join("out", "chaos"), "the `directory` in which each run makes its own")
	mutantList := flags.String("mutants", "", "instead of a run, hunt the planted bugs with these `names`, or all")
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		flags.SetOutput(stderr)
		flags.Usage()
	}
	switch {
	case err != nil:
		return nil, err
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; -help lists the flags", flags.Arg(0))
	case o.Duration <= 0:
		return nil, errors.New("the duration must be positive, such as 90s or 30m")
	case o.LogStore != "bolt" && o.LogStore != "wal":
		return nil, fmt.Errorf("there is no log %q; the choices are bolt, wal", o.LogStore)
	case o.upgrade && *mutantList != "":
		return nil, errors.New("mutants are hunted without an upgrade; leave out one of the two")
	case o.Budget < 0 || o.Budget > maxBudget:
		return nil, fmt.Errorf("the budget must be from 1 to %d, or 0 for the nodes' default", maxBudget)
	case o.Clients < network.ClientHosts || o.Clients > maxClients:
		return nil, fmt.Errorf("there must be from %d to %d clients", network.ClientHosts, maxClients)
	}
	if o.Seed == 0 {
		o.Seed = 1 + rand.Uint64N(1e9)
	}
	if o.Faults, err = faults.Select(*faultList); err != nil {
		return nil, err
	}
	if *mutantList != "" {
		if o.mutants, err = mutants.Select(*mutantList); err != nil {
			return nil, err
		}
	}
	o.Network, err = chooseNetwork(suite.NetworkKind(*kind), stderr)
	return o, err
}

func chooseNetwork(kind suite.NetworkKind, stderr io.Writer) (suite.NetworkKind, error) {
	switch kind {
	case suite.Proxies:
		return kind, nil
	case suite.Namespaces, "auto":
		missing := network.CheckNamespaces()
		if missing == nil {
			return suite.Namespaces, nil
		}
		if kind == suite.Namespaces {
			return "", fmt.Errorf("real partitions are not possible here:\n%w", missing)
		}
		_, _ = fmt.Fprintf(stderr, "Using proxies. For real partitions:\n%v\n", missing)
		return suite.Proxies, nil
	default:
		return "", fmt.Errorf("there is no network %q; the choices are auto, namespaces, proxies", kind)
	}
}

func (o *options) execute(ctx context.Context, stdout io.Writer) (passed bool, err error) {
	source, err := build.Find(ctx)
	if err != nil {
		return false, err
	}
	if o.out, err = filepath.Abs(o.out); err != nil {
		return false, err
	}
	if err := os.MkdirAll(o.out, 0o750); err != nil {
		return false, err
	}
	if o.Dir, err = os.MkdirTemp(o.out, fmt.Sprintf("seed-%d-", o.Seed)); err != nil {
		return false, err
	}
	_, _ = fmt.Fprintf(stdout, "Seed %d, in %s. The first build takes a minute or two.\n", o.Seed, o.Dir)
	if o.Progress = stdout; o.mutants != nil {
		return mutants.Hunt(ctx, source, o.mutants, o.Config)
	}
	programs := filepath.Join(o.Dir, "bin")
	defer func() { err = errors.Join(err, os.RemoveAll(programs)) }()
	if o.Programs, err = source.Build(ctx, programs, nil); err != nil {
		return false, err
	}
	if o.upgrade {
		if o.Released, err = buildRelease(ctx, source, filepath.Join(programs, "released")); err != nil {
			return false, err
		}
	}
	summary, err := suite.Run(ctx, o.Config)
	if err != nil {
		return false, err
	}
	_, err = fmt.Fprint(stdout, "\n", summary)
	if summary.Passed() && summary.Doubt != "" {
		return false, errors.New("there is no verdict: " + summary.Doubt)
	}
	return summary.Passed(), err
}

func buildRelease(ctx context.Context, current build.Source, dir string) (varroad string, err error) {
	source, err := current.Released(ctx)
	if err != nil {
		return "", err
	}
	programs, err := source.Build(ctx, dir, nil)
	return programs.Varroad, err
}
