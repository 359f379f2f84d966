//go:build linux

package faults

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/cluster"
	"github.com/varroa-fleet/recorder/chaos/internal/shim"
	"github.com/varroa-fleet/recorder/internal/pace"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// trapPatience bounds the wait for a snapshot or an install.
	trapPatience = 15 * time.Second
	// walSegment is the size of a file of the WAL, which serves deleted entries until it is full.
	walSegment = 16 << 20
)

func kill(count int) func(*scene, context.Context) (Outcome, error) {
	return func(s *scene, ctx context.Context) (Outcome, error) {
		victims := s.victims(ctx)[:count]
		killed := cluster.Kill(victims...)
		return Outcome{killed == count, fmt.Sprintf("killed %v", victims)}, s.restart(ctx, victims)
	}
}

// restart brings nodes back one by one, so that any of them may be missing from the next election.
func (s *scene) restart(ctx context.Context, nodes []*cluster.Node) (err error) {
	for _, i := range s.random.Perm(len(nodes)) {
		pace.Sleep(ctx, s.length/time.Duration(len(nodes)+1))
		err = errors.Join(err, nodes[i].Start())
	}
	return err
}

func losePower(count int) func(*scene, context.Context) (Outcome, error) {
	return func(s *scene, ctx context.Context) (Outcome, error) {
		victims := s.victims(ctx)[:count]
		killed := cluster.Kill(victims...)
		lost, err := s.dropUnsynced(victims...)
		if err != nil {
			return Outcome{}, err
		}
		return Outcome{killed == count, fmt.Sprintf("%v lost power: %s", victims, lost)}, s.restart(ctx, victims)
	}
}

func (s *scene) dropUnsynced(nodes ...*cluster.Node) (string, error) {
	torn, total := s.toss(), 0
	for _, n := range nodes {
		unsynced, err := n.Machine.LosePower(s.random, torn)
		if err != nil {
			return "", fmt.Errorf("take back the unsynced writes of %s: %w", n, err)
		}
		total += unsynced
	}
	if torn {
		return fmt.Sprintf("%d unsynced changes torn", total), nil
	}
	return fmt.Sprintf("%d unsynced changes gone", total), nil
}

func (s *scene) pauseLeader(ctx context.Context) (Outcome, error) {
	leader := s.byRole(ctx)[0]
	pid := leader.Signal(syscall.SIGSTOP)
	pace.Sleep(ctx, s.length)
	state, _ := cluster.Inspect(pid)
	leader.Signal(syscall.SIGCONT)
	return Outcome{state == 'T', fmt.Sprintf("%s stopped for %s", leader, s.length)}, nil
}

func jumpClock(by time.Duration) func(*scene, context.Context) (Outcome, error) {
	return func(s *scene, ctx context.Context) (Outcome, error) {
		victims := s.byRole(ctx)[:1+s.random.IntN(len(s.Nodes))]
		for _, n := range victims {
			n.Panel.SkewedReads.Store(0)
			n.Panel.Skew.Store(int64(by.Seconds()))
		}
		pace.Sleep(ctx, s.length)
		var reads int64
		for _, n := range victims {
			n.Panel.Skew.Store(0)
			reads += n.Panel.SkewedReads.Load()
		}
		return Outcome{reads > 0, fmt.Sprintf("the clocks of %v off by %s for %s; %d readings", victims, by, s.length, reads)}, nil
	}
}

func (s *scene) hangDisk(ctx context.Context) (Outcome, error) {
	n := s.victims(ctx)[0]
	n.Panel.HungCalls.Store(0)
	n.Panel.Hung.Store(true)
	pace.Sleep(ctx, s.length)
	n.Panel.Hung.Store(false)
	calls := n.Panel.HungCalls.Load()
	return Outcome{calls > 0, fmt.Sprintf("the disk of %s hung for %s; %d calls waited", n, s.length, calls)}, nil
}

// fillDisk either leaves the node the room that it frees itself, or takes that too. A node may
// stop when a write fails, and must then start again once there is room.
func (s *scene) fillDisk(ctx context.Context) (Outcome, error) {
	n, capacity, how := s.victims(ctx)[0], int64(1), "and kept full"
	if s.toss() {
		capacity, how = n.Machine.Usage(), "once"
	}
	n.Excuse(func(exit cluster.Exit) bool { return strings.Contains(exit.LastWords, syscall.ENOSPC.Error()) })
	logged := n.Log.Size()
	n.Panel.Shortages.Store(0)
	n.Panel.Refusals.Store(0)
	n.Panel.Capacity.Store(capacity)
	_, stopPadding := s.padLog(ctx) // or its files might never need to grow
	pace.Sleep(ctx, s.length)
	stopPadding()
	n.Panel.Capacity.Store(0)
	// Either it notices the room, or it is on its way out.
	await(ctx, 5*time.Second, func() bool { return !n.Running() || strings.Contains(n.Log.Since(logged), "has room again") })
	if strings.Contains(n.Log.Since(logged), syscall.ENOSPC.Error()) {
		await(ctx, time.Second, func() bool { return !n.Running() })
	}
	detail := fmt.Sprintf("the disk of %s filled %s for %s; %d changes refused", n, how, s.length, n.Panel.Refusals.Load())
	if !n.Running() {
		detail += "; the node stopped"
	}
	n.Excuse(nil)
	return Outcome{n.Panel.Shortages.Load()+n.Panel.Refusals.Load() > 0, detail}, n.Start()
}

// The fuses are about as long as the number of changes to the disk that the work makes.
const (
	snapshotFuse = 20
	installFuse  = 30
	// disarmed is added to a fuse, so that a call already within the trap cannot burn it down.
	disarmed = 1 << 32
)

func (s *scene) crashInSnapshot(ctx context.Context) (Outcome, error) {
	_, stopPadding := s.padLog(ctx)
	defer stopPadding()
	return s.trap(ctx, s.victims(ctx)[0], shim.InSnapshot, 1+s.random.Int64N(snapshotFuse))
}

// crashInInstall keeps a follower down until the others' logs no longer reach back to its own.
func (s *scene) crashInInstall(ctx context.Context) (Outcome, error) {
	nodes := s.byRole(ctx)
	n := nodes[2]
	cluster.Kill(n)
	padded, stopPadding := s.padLog(ctx)
	if s.LogStore == "wal" {
		await(ctx, trapPatience, func() bool { return padded.Load() > walSegment })
	}
	logged := []int64{nodes[0].Log.Size(), nodes[1].Log.Size()}
	await(ctx, trapPatience, func() bool { return movedOn(nodes[0], logged[0]) && movedOn(nodes[1], logged[1]) })
	stopPadding()
	if err := n.Start(); err != nil {
		return Outcome{}, err
	}
	return s.trap(ctx, n, shim.InInstall, 1+s.random.Int64N(installFuse))
}

// movedOn reports whether a node has dropped the entries that were its last when its log had the
// given size. A snapshot leaves 64 entries, or half of those since the one before.
func movedOn(n *cluster.Node, logged int64) bool {
	const leftOrInFlight = 128
	indexes := n.SnapshotsSince(logged)
	return len(indexes) >= 2 && indexes[len(indexes)-1] > indexes[0]+leftOrInFlight
}

func (s *scene) trap(ctx context.Context, n *cluster.Node, trap shim.Trap, fuse int64) (Outcome, error) {
	if !n.Running() {
		return Outcome{false, n.String() + " was not running"}, nil
	}
	n.Panel.Fuse.Store(fuse)
	n.Excuse(func(exit cluster.Exit) bool { return exit.Status.Signal() == syscall.SIGKILL })
	n.Panel.Trap.Store(int64(trap))
	installs := n.Panel.Installs.Load()
	await(ctx, trapPatience, func() bool { return !n.Running() || trap == shim.InInstall && n.Panel.Installs.Load() > installs })
	await(ctx, 200*time.Millisecond, func() bool { return !n.Running() }) // the last steps of an install
	n.Panel.Trap.Store(int64(shim.NoTrap))
	if n.Panel.Fuse.Add(disarmed) > disarmed {
		n.Excuse(nil)
		return Outcome{false, fmt.Sprintf("%s made %d of the %d changes to its disk", n, fuse+disarmed-n.Panel.Fuse.Load(), fuse)}, nil
	}
	cluster.Kill(n) // waits, if it is still dying
	detail := fmt.Sprintf("%s killed before change %d to its disk", n, fuse)
	if s.toss() {
		lost, err := s.dropUnsynced(n)
		if err != nil {
			return Outcome{}, err
		}
		detail += ", and lost power: " + lost
	}
	return Outcome{true, detail}, n.Start()
}

// padLog brings the next snapshots forward. It applies one large Team over and over, which fills
// the log but not the state, and counts the bytes.
func (s *scene) padLog(ctx context.Context) (padded *atomic.Int64, stop func()) {
	const globs, globSize = 128, 1000
	export := &pb.Export{Callers: []string{"no-one"}}
	// Noise, because the log compresses what repeats.
	noise := rand.NewChaCha8([32]byte{})
	for range globs {
		raw := make([]byte, base64.RawURLEncoding.DecodedLen(globSize))
		_, _ = noise.Read(raw) // it cannot fail
		export.Locks = append(export.Locks, base64.RawURLEncoding.EncodeToString(raw))
	}
	spec := &pb.TeamSpec{Namespaces: []string{"padding"}, Exports: []*pb.Export{export}}
	team := &pb.Object{Name: "padding", Spec: &pb.Object_Team{Team: spec}}

	padded = new(atomic.Int64)
	ctx, cancel := context.WithCancel(ctx)
	var writer sync.WaitGroup
	writer.Go(func() {
		for pace.Sleep(ctx, time.Millisecond) {
			if _, err := s.Operator.Apply(ctx, team); err == nil {
				padded.Add(globs * globSize)
			}
		}
	})
	return padded, func() { cancel(); writer.Wait() }
}
