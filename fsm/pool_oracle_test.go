package fsm

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/fsm/locks"
	"github.com/varroa-fleet/recorder/fsm/stored"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// poolOracle knows only the Team and what was asked for. It tries every order of grants and releases, and every
// choice of members. Sets of locks and of claims are bits, and claims are numbered by arrival.
type poolOracle struct {
	// pools has the members of each pool, and gpu the locks that have that label.
	pools  [2]uint8
	gpu    uint8
	frozen uint8
	wishes []poolWish
}

const (
	oracleLocks  = 6
	oracleClaims = 32
)

type poolWish struct {
	// named is 0 for a claim on a pool.
	named          uint8
	shared         bool
	pool, quantity int
	selector       string
	priority       int
	within         uint32
}

// poolMoment has the claims that wait, and the locks that each of the others holds.
type poolMoment struct {
	waiting uint32
	holds   [oracleClaims]uint8
}

func (o *poolOracle) couldUse(i int) uint8 {
	switch w := o.wishes[i]; {
	case w.named != 0:
		return w.named
	case w.selector == "gpu":
		return o.pools[w.pool] & o.gpu
	case w.selector == "!gpu":
		return o.pools[w.pool] &^ o.gpu
	default:
		return o.pools[w.pool]
	}
}

// grants returns each set of locks that a waiter may be given now. Waiters that can never be met stand in no one's way.
func (o *poolOracle) grants(i int, at poolMoment, frozen uint8) (choices []uint8) {
	w, open := o.wishes[i], o.couldUse(i)&^frozen
	for j, other := range o.wishes {
		if !w.shared || !other.shared {
			open &^= at.holds[j]
		}
		ahead := other.priority > w.priority || other.priority == w.priority && j < i
		if ahead && at.waiting>>j&1 == 1 && o.feasible(j) {
			open &^= o.couldUse(j)
		}
	}
	for set := open; set != 0; set = (set - 1) & open {
		if set == w.named || w.named == 0 && bits.OnesCount8(set) == w.quantity {
			choices = append(choices, set)
		}
	}
	return choices
}

func (o *poolOracle) feasible(i int) bool {
	return bits.OnesCount8(o.couldUse(i)) >= o.wishes[i].quantity
}

// neverGranted returns the waiters that no order grants, if every freeze ends.
func (o *poolOracle) neverGranted(start poolMoment) uint32 {
	never, seen := start.waiting, map[poolMoment]bool{}
	var explore func(poolMoment)
	explore = func(at poolMoment) {
		if never &= at.waiting; seen[at] || never == 0 {
			return
		}
		seen[at] = true
		var busy uint32 // the holders with an unfinished waiter inside
		for i, w := range o.wishes {
			if at.waiting>>i&1 == 1 || start.waiting>>i&1 == 1 && at.holds[i] != 0 {
				busy |= w.within
			}
		}
		for i := range o.wishes {
			next := at
			if at.holds[i] != 0 && busy>>i&1 == 0 {
				next.holds[i] = 0
				explore(next)
			} else if at.waiting>>i&1 == 1 {
				for _, set := range o.grants(i, at, 0) {
					next.waiting, next.holds[i] = at.waiting&^(1<<i), set
					explore(next)
				}
			}
		}
	}
	explore(start)
	return never
}

// poolTrial is one small case, played on the machine and on the oracle.
type poolTrial struct {
	*replica
	poolOracle
	rng   *rand.Rand
	name  string
	at    poolMoment
	rows  map[int]*stored.Claim
	tally map[string]int
}

func (c *poolTrial) fail(format string, args ...any) {
	c.t.Fatalf("case %s: %s\n%+v\nat %+v", c.name, fmt.Sprintf(format, args...), c.poolOracle, c.at)
}

func (c *poolTrial) id(i int) string { return fmt.Sprint(c.name, "-", i) }

func (c *poolTrial) freshID() string { return fmt.Sprint(c.last) }

// apply holds each change that a command brings to the oracle, and then the state that it leaves.
func (c *poolTrial) apply(cmd *stored.Command) Result {
	result := c.do(cmd)
	for _, e := range c.heard {
		c.follow(e)
	}
	for i := range c.wishes {
		if c.at.waiting>>i&1 == 1 && len(c.grants(i, c.at, c.frozen)) > 0 {
			c.fail("%d could be granted, and waits", i)
		}
	}
	if stuck := c.neverGranted(c.at); stuck != 0 {
		c.fail("%b wait for ever", stuck)
	}
	return result
}

func (c *poolTrial) follow(e locks.Event) {
	i, _ := strconv.Atoi(strings.TrimPrefix(e.Claim.Run, c.name+"-"))
	switch {
	case e.Ended:
		if e.How == stored.Ending_ENDING_DEADLOCK && c.neverGranted(c.at)>>i&1 == 0 {
			c.fail("%d was ended for a deadlock, and could have been granted", i)
		}
		if e.How == stored.Ending_ENDING_TOO_FEW && c.feasible(i) {
			c.fail("%d was ended for too few members", i)
		}
		c.tally[e.How.String()]++
		c.at.waiting, c.at.holds[i] = c.at.waiting&^(1<<i), 0
	case e.Claim.State == waiting:
		c.at.waiting |= 1 << i
	default:
		var set uint8
		for _, lock := range e.Claim.Locks {
			set |= 1 << (lock.Name[len("lock")] - '0')
		}
		if !slices.Contains(c.grants(i, c.at, c.frozen), set) || bits.OnesCount8(set) != len(e.Claim.Locks) {
			c.fail("%d was given %b, which is taken, kept for another, or not what it asked for", i, set)
		}
		if e.Dequeued && c.wishes[i].quantity > 1 {
			c.tally["hand-off of several members"]++
		}
		c.at.waiting, c.at.holds[i], c.rows[i] = c.at.waiting&^(1<<i), set, e.Claim
	}
}

func oracleNames(set uint8) (names []string) {
	for lock := range oracleLocks {
		if set>>lock&1 == 1 {
			names = append(names, fmt.Sprint("lock", lock))
		}
	}
	return names
}

// edit gives the Team other pools and labels.
func (c *poolTrial) edit(moves int) {
	for range moves {
		lock := uint8(1) << c.rng.IntN(oracleLocks)
		c.pools[0], c.pools[1] = c.pools[0]&^lock, c.pools[1]&^lock
		if to := pick(c.rng, 0, 0, 0, 0, 1, -1); to >= 0 {
			c.pools[to] |= lock
		}
		c.gpu = c.gpu&^lock | pick(c.rng, 0, lock)
	}
	rules := &stored.LockRules{}
	for i, members := range c.pools {
		described := oracleNames(members &^ c.gpu)
		for _, name := range oracleNames(members & c.gpu) {
			described = append(described, name+":gpu")
		}
		if members != 0 {
			rules.Pools = append(rules.Pools, poolOf(fmt.Sprint("pool", i), described...))
		}
	}
	cmd := applyOf(&stored.Object{Name: home, Spec: &stored.Object_Team{Team: &stored.Team{Locks: rules}}})
	cmd.Caller, cmd.RequestId = &stored.Caller{}, c.freshID()
	c.apply(cmd)
}

func (c *poolTrial) drawWish() poolWish {
	w := poolWish{priority: pick(c.rng, 0, 0, 0, 0, 1, 2)}
	if c.rng.IntN(3) == 0 {
		w.named = 1<<c.rng.IntN(oracleLocks) | pick[uint8](c.rng, 0, 0, 1<<c.rng.IntN(oracleLocks))
		w.shared = c.rng.IntN(4) == 0
	} else {
		w.pool, w.quantity, w.selector = pick(c.rng, 0, 0, 0, 1), pick(c.rng, 1, 1, 1, 2, 2, 3), pick(c.rng, "", "", "gpu", "!gpu")
	}
	return w
}

func (c *poolTrial) acquire(w poolWish, parents int) {
	i := len(c.wishes)
	var options []func(*stored.Acquire)
	for range parents {
		if outer := c.rng.IntN(i + 1); c.at.holds[outer] != 0 {
			w.within |= 1<<outer | c.wishes[outer].within
			options = append(options, inside(c.rows[outer]))
		}
	}
	c.wishes = append(c.wishes, w)
	names, terms := strings.Join(oracleNames(w.named), ","), &pb.Terms{Quantity: uint32(w.quantity), Selector: w.selector}
	if w.named == 0 {
		names = fmt.Sprint("@pool", w.pool)
	}
	want, with := accepted, c.at
	switch with.waiting |= 1 << i; {
	case w.named == 0 && c.pools[w.pool] == 0:
		want = pb.Code_CODE_NOT_FOUND
	case !c.feasible(i):
		want = pb.Code_CODE_INVALID_ARGUMENT
	case c.neverGranted(with)>>i&1 == 1:
		want = pb.Code_CODE_DEADLOCK
	}
	// Each claim is a run of its own, so that none re-enters.
	result := c.apply(acquireOf(c.id(i), names, append(options, func(op *stored.Acquire) {
		op.Shared, op.Priority, op.Terms = w.shared, int32(w.priority), terms
	})...))
	unexplained := want == pb.Code_CODE_DEADLOCK && !strings.Contains(result.Refusal.GetMessage(), "close a cycle")
	if result.Refusal.GetCode() != want || unexplained {
		c.fail("the last acquire got %v, want %s", result.Refusal, want)
	}
	switch {
	case want == pb.Code_CODE_DEADLOCK && w.within == 0:
		c.tally["deadlock by priority alone"]++
	case want == pb.Code_CODE_DEADLOCK && w.named != 0:
		c.tally["deadlock by name"]++
	case want == pb.Code_CODE_DEADLOCK:
		c.tally["deadlock on a pool"]++
	case c.at.waiting>>i&1 == 1 && w.within != 0 && c.tx.Counters.NestedWaits > 1:
		c.tally["safe wait among nested waits"]++
	}
}

func (c *poolTrial) live() (n int) {
	for i := range c.wishes {
		if c.at.waiting>>i&1 == 1 || c.at.holds[i] != 0 {
			n++
		}
	}
	return n
}

func (c *poolTrial) play() {
	c.edit(12)
	for range 20 {
		lock := c.rng.IntN(oracleLocks)
		switch n := c.rng.IntN(24); {
		case n == 0 && c.frozen == 0:
			c.frozen = 1 << lock
			c.apply(freezeOf(c.freshID(), fmt.Sprint(pick(c.rng, "", "~"), "lock", lock)))
		case n < 2:
			c.thaw()
		case n < 5:
			c.edit(1 + c.rng.IntN(2))
		case (n < 8 || c.live() >= 8) && len(c.wishes) > 0:
			c.apply(withdrawOf(c.id(c.rng.IntN(len(c.wishes)))))
		default:
			c.acquire(c.drawWish(), pick(c.rng, 0, 1, 2, 3))
		}
	}
	c.thaw()
	c.drain()
}

func (c *poolTrial) thaw() {
	names := oracleNames(c.frozen)
	c.frozen = 0
	for _, name := range names {
		if c.lockRows.Get(string(keyOfLock(lockNamed(name)))).GetFreeze() == nil {
			name = "~" + name
		}
		c.apply(thawOf(c.freshID(), name))
	}
}

// drain lets holders finish while small requests keep coming. All who were waiting must be served all the same.
func (c *poolTrial) drain() {
	for old := c.at.waiting; c.live() > 0; {
		if c.at.waiting&old != 0 && len(c.wishes) < oracleClaims && c.live() < 8 {
			c.acquire(poolWish{quantity: 1}, 0)
		}
		var busy uint32
		for i, w := range c.wishes {
			busy |= w.within * (c.at.waiting >> i & 1)
		}
		next := 0
		for c.at.holds[next] == 0 || busy>>next&1 == 1 {
			if next++; next == len(c.wishes) {
				c.fail("%b are starved", c.at.waiting)
			}
		}
		c.apply(withdrawOf(c.id(next)))
	}
}

func TestPoolsGrantAndRefuseExactlyAsABruteForceSearchDoes(t *testing.T) {
	t.Parallel()
	r, tally := newBudgeted(t, 0), map[string]int{}
	for seed := range uint64(1500) {
		c := &poolTrial{replica: r, rng: rand.New(rand.NewPCG(seed, 6)), name: fmt.Sprint(seed), rows: map[int]*stored.Claim{}, tally: tally}
		c.play()
	}
	t.Log(tally)
	for outcome, least := range map[string]int{
		"deadlock by priority alone": 20, "deadlock by name": 200, "deadlock on a pool": 200, "safe wait among nested waits": 200,
		"hand-off of several members": 200, "ENDING_DEADLOCK": 20, "ENDING_TOO_FEW": 100,
	} {
		if tally[outcome] < least {
			t.Errorf("only %d cases of: %s", tally[outcome], outcome)
		}
	}
}
