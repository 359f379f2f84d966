package main

import (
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
	*shell

	cluster, holder, waiter *job
	// token is the latest fencing token, and killed the node that led at first.
	token  uint64
	killed string
	// release is the build that payments asked platform for.
	release view.Run
}

type step struct {
	title string
	run   func()
}

func (d *demo) steps() []step {
	return []step{
		{"Start three nodes", d.startCluster},
		{"platform exports its lock deploy-prod to payments", d.apply},
		{"platform takes the lock, and payments queues for it", d.contend},
		{"search has no grant, and is refused", d.refuse},
		{"Kill the leader: the holder and the queue survive", d.killLeader},
		{"platform finishes, and payments gets a higher token", d.handOver},
		{"Kill a holder: its lock is freed once its command is dead", d.killHolder},
		{"A holder falls silent: its lock stays blocked, since its work may still be running", d.fallSilent},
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

func (d *demo) startDev(flags ...string) {
	d.cluster = d.start("dev", append([]string{"varroad", "dev", "--data-dir", d.dataDir, "--port", "0"}, flags...)...)
	endpoints := d.cluster.expect(`(VARROA_ENDPOINTS=\S+)\n(?s:.*)The cluster is ready`)
	d.say("$ export %s", endpoints)
	d.env = append(d.env, endpoints) // The last value of a variable wins.
}

func (d *demo) startCluster() {
	d.startDev()
	d.run(strings.Fields("cluster status"), 0, "leader", "follower")
}

func (d *demo) apply() {
	d.run(strings.Fields("apply -f examples/fleet.yaml"), 0, "platform", "created")
}

// hold has platform take the lock, and keep it until the job's standard input is closed.
func (d *demo) hold(run string) {
	argv := strings.Fields("varroactl --tenant platform locks run deploy-prod --run " + run + " -- sh -c")
	d.holder = d.start(run, append(argv, work)...)
	d.granted(d.holder)
}

// queue has payments wait for the lock, to deploy under it.
func (d *demo) queue(run string) {
	line := "varroactl --tenant payments locks run deploy-prod --owner platform --run " + run
	d.waiter = d.start(run, strings.Fields(line+" -- examples/deploy.sh 1")...)
}

// deployed checks that the waiter gets the lock and finishes.
func (d *demo) deployed() {
	d.granted(d.waiter)
	d.waiter.wait(0)
}

func (d *demo) showContention() {
	d.showLocks(claim{State: "held", Run: "migrate-1", Token: d.token},
		claim{State: "waiting", Run: "deploy-1", Position: 1})
}

func (d *demo) contend() {
	d.hold("migrate-1")
	d.queue("deploy-1")
	// A waiter says who is in its way.
	d.waiter.expect("migrate-1")
	d.showContention()
}

func (d *demo) refuse() {
	args := strings.Fields("--tenant search locks run deploy-prod --owner platform -- examples/deploy.sh")
	d.run(args, 125, "CROSS_TENANT")
}

func (d *demo) killLeader() {
	leader, err := d.leader()
	d.check(err)
	d.killed = leader
	pid, err := strconv.Atoi(d.cluster.expect(leader + ` +\S+ +pid (\d+)`))
	d.check(err)
	d.say("$ kill -9 %d   # %s, the leader", pid, leader)
	d.check(syscall.Kill(pid, syscall.SIGKILL))
	d.cluster.expect(fmt.Sprintf(`\(pid %d\) ended`, pid))
	// The node that was killed may win again once it is back, so any leader will do.
	err = d.until(func() (bool, error) {
		_, electing := d.leader()
		return electing == nil, nil
	})
	if err != nil {
		d.failf("no leader was elected: %w", err)
	}
	d.run(strings.Fields("cluster status"), 0, "leader")
	d.showContention()
}

func (d *demo) handOver() {
	d.say("# The work of migrate-1 ends.")
	d.holder.stdin.Close()
	// Had it lost the lock at any time, its status would be 125.
	d.holder.wait(0)
	d.deployed()
}

func (d *demo) killHolder() {
	d.hold("migrate-2")
	d.say("$ kill -9 %d   # migrate-2", d.holder.Pid)
	d.holder.Kill()
	d.holder.stdin.Close()
	d.holder.wait(-1)
	d.showLocks()
}

func (d *demo) fallSilent() {
	d.say("# No one will renew this lease, as if its host had lost the network.")
	silent := d.start("", strings.Fields("varroactl --tenant platform locks acquire deploy-prod --run migrate-3 --ttl 3s")...)
	silent.wait(0)
	d.rose(silent.expect(`migrate-3 +(\d+)\n`))
	d.queue("deploy-2")
	d.showLocks(claim{State: "releasing", Run: "migrate-3", Token: d.token},
		claim{State: "waiting", Run: "deploy-2", Position: 1})
}

func (d *demo) forceRelease() {
	const reason = "its host is gone"
	d.run(append(strings.Fields("locks force-release platform/deploy-prod --run migrate-3 --reason"), reason), 0)
	d.deployed()
	d.showLocks()
	d.run(strings.Fields("audit list"), 0, "fleetlock.force_released", reason)
}

func (d *demo) verify() {
	d.cluster.expect(d.killed + " is ready again")
	d.run(strings.Fields("cluster verify"), 0, "n1", "n2", "n3")
}

func (d *demo) stop() {
	d.say("$ kill %d   # varroad dev", d.cluster.Pid)
	d.check(syscall.Kill(d.cluster.Pid, syscall.SIGTERM))
	d.cluster.wait(0)
}
