package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"github.com/varroa-fleet/recorder/internal/ops/view"
)

// work stands for a long job. It lasts until the demo closes its standard input, so that no step
// depends on timing.
const work = `echo "working with fencing token $VARROA_LOCK_TOKEN"; cat`

// demo is what the steps hand on to each other.
type demo struct {
	shell   *shell
	dataDir string

	cluster, holder, waiter *job
	// token is the latest fencing token, and killed the node that led at first.
	token  uint64
	killed string
	// release is the build that payments asked platform for.
	release view.Run
}

type step struct {
	title string
	run   func(context.Context) error
}

func (d *demo) steps() []step {
	return []step{
		{"Start three nodes", d.startCluster},
		{"platform exports its lock deploy-prod to payments", d.apply},
		{"platform takes the lock, and payments queues for it", d.contend},
		{"search has no grant, and is refused", d.refuse},
		{"Kill the leader: the holder and the queue survive", d.killLeader},
		{"platform finishes, and payments gets a higher token", d.handOver},
		{"Kill a holder: its lock stays blocked, since its work may still be running", d.killHolder},
		{"An operator forces the release, and the audit log says why", d.forceRelease},
		{"The killed node is back, with the same state", d.verify},
		{"Start again with a gateway and two cells, which run the tenants' jobs", d.startCells},
		{"payments builds platform's job release, which is exported to it", d.build},
		{"search has no such export, and is refused", d.refuseBuild},
		{"payments reads the last successful release", d.readLastSuccess},
		{"The release has fired an upstream trigger of payments, on the other cell", d.followTrigger},
		{"Stop the cluster", d.stop},
	}
}

func (d *demo) start(ctx context.Context, flags ...string) (err error) {
	argv := append([]string{"varroad", "dev", "--data-dir", d.dataDir, "--port", "0"}, flags...)
	if d.cluster, err = d.shell.start(ctx, "dev", argv...); err != nil {
		return err
	}
	endpoints, err := d.cluster.expect(ctx, `(VARROA_ENDPOINTS=\S+)\n(?s:.*)The cluster is ready`)
	if err != nil {
		return err
	}
	d.shell.say("$ export %s", endpoints)
	d.shell.env = append(d.shell.env, endpoints) // The last value of a variable wins.
	return nil
}

func (d *demo) startCluster(ctx context.Context) error {
	if err := d.start(ctx); err != nil {
		return err
	}
	return d.shell.run(ctx, strings.Fields("cluster status"), 0, "leader", "follower")
}

func (d *demo) apply(ctx context.Context) error {
	return d.shell.run(ctx, strings.Fields("apply -f examples/fleet.yaml"), 0, "platform", "created")
}

// hold has platform take the lock, and keep it until the job's standard input is closed.
func (d *demo) hold(ctx context.Context, run, ttl string) (err error) {
	argv := strings.Fields("varroactl --tenant platform locks run deploy-prod --run " + run + " --ttl " + ttl + " -- sh -c")
	if d.holder, err = d.shell.start(ctx, run, append(argv, work)...); err != nil {
		return err
	}
	return d.granted(ctx, d.holder)
}

// queue has payments wait for the lock, to deploy under it.
func (d *demo) queue(ctx context.Context, run string) (err error) {
	argv := strings.Fields("varroactl --tenant payments locks run deploy-prod --owner platform --run " + run + " -- examples/deploy.sh 1")
	d.waiter, err = d.shell.start(ctx, run, argv...)
	return err
}

// deployed checks that the waiter gets the lock and finishes.
func (d *demo) deployed(ctx context.Context) error {
	if err := d.granted(ctx, d.waiter); err != nil {
		return err
	}
	return d.waiter.wait(ctx, 0)
}

func (d *demo) showContention(ctx context.Context) error {
	return d.showLocks(ctx, claim{State: "held", Run: "migrate-1", Token: d.token}, claim{State: "waiting", Run: "deploy-1", Position: 1})
}

func (d *demo) contend(ctx context.Context) error {
	if err := d.hold(ctx, "migrate-1", "30s"); err != nil {
		return err
	}
	if err := d.queue(ctx, "deploy-1"); err != nil {
		return err
	}
	// A waiter says who is in its way.
	if _, err := d.waiter.expect(ctx, "migrate-1"); err != nil {
		return err
	}
	return d.showContention(ctx)
}

func (d *demo) refuse(ctx context.Context) error {
	return d.shell.run(ctx, strings.Fields("--tenant search locks run deploy-prod --owner platform -- examples/deploy.sh"), 125, "CROSS_TENANT")
}

func (d *demo) killLeader(ctx context.Context) (err error) {
	if d.killed, err = d.leader(ctx); err != nil {
		return err
	}
	digits, err := d.cluster.expect(ctx, d.killed+` +\S+ +pid (\d+)`)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(digits)
	if err != nil {
		return err
	}
	d.shell.say("$ kill -9 %d   # %s, the leader", pid, d.killed)
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return err
	}
	if _, err := d.cluster.expect(ctx, `\(pid `+digits+`\) ended`); err != nil {
		return err
	}
	// The node that was killed may win again once it is back, so any leader will do.
	err = until(ctx, func() (bool, error) {
		_, electing := d.leader(ctx)
		return electing == nil, nil
	})
	if err != nil {
		return fmt.Errorf("no leader was elected: %w", err)
	}
	if err := d.shell.run(ctx, strings.Fields("cluster status"), 0, "leader"); err != nil {
		return err
	}
	return d.showContention(ctx)
}

func (d *demo) handOver(ctx context.Context) error {
	d.shell.say("# The work of migrate-1 ends.")
	d.holder.stdin.Close()
	// Had it lost the lock at any time, its status would be 125.
	if err := d.holder.wait(ctx, 0); err != nil {
		return err
	}
	return d.deployed(ctx)
}

func (d *demo) killHolder(ctx context.Context) error {
	if err := d.hold(ctx, "migrate-2", "3s"); err != nil {
		return err
	}
	d.shell.say("$ kill -9 %d   # migrate-2, whose lease now runs out", d.holder.cmd.Process.Pid)
	if err := d.holder.cmd.Process.Kill(); err != nil {
		return err
	}
	d.holder.stdin.Close()
	if err := d.holder.wait(ctx, -1); err != nil {
		return err
	}
	if err := d.queue(ctx, "deploy-2"); err != nil {
		return err
	}
	return d.showLocks(ctx, claim{State: "releasing", Run: "migrate-2", Token: d.token}, claim{State: "waiting", Run: "deploy-2", Position: 1})
}

func (d *demo) forceRelease(ctx context.Context) error {
	const reason = "its process is gone"
	if err := d.shell.run(ctx, append(strings.Fields("locks force-release platform/deploy-prod --run migrate-2 --reason"), reason), 0); err != nil {
		return err
	}
	if err := d.deployed(ctx); err != nil {
		return err
	}
	if err := d.showLocks(ctx); err != nil {
		return err
	}
	return d.shell.run(ctx, strings.Fields("audit list"), 0, "fleetlock.force_released", reason)
}

func (d *demo) verify(ctx context.Context) error {
	if _, err := d.cluster.expect(ctx, d.killed+" is ready again"); err != nil {
		return err
	}
	return d.shell.run(ctx, strings.Fields("cluster verify"), 0, "n1", "n2", "n3")
}

func (d *demo) stop(ctx context.Context) error {
	d.shell.say("$ kill %d   # varroad dev", d.cluster.cmd.Process.Pid)
	if err := d.cluster.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return d.cluster.wait(ctx, 0)
}
