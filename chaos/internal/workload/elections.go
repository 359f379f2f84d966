package workload

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/pace"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	elections = 2
	// candidates share two tenants, so that a leader follows one of its own tenant as well as one of another.
	candidates = 3
	// observers stay for the whole run. One more comes and goes.
	observers = 2
	// deathEvery is how many terms there are to each in which the leader dies.
	deathEvery = 16
)

// election is what the candidates and observers of one lock share.
type election struct {
	number int
	// deposed has, for each observer that stays, the token of the last leader that it saw go.
	deposed [observers]atomic.Uint64

	mu    sync.Mutex
	terms int
	last  leader
}

// leader is what it takes to write in the name of a term.
type leader struct {
	term history.ID
	hold client.Hold
	via  int
	dies bool
}

func newElections() (all []*election) {
	for i := range elections {
		all = append(all, &election{number: i + 1})
	}
	return all
}

// begin notes a new term, and returns the one before. Deaths are counted out, and go on while the actors drain. Each
// candidate leads at least once, so even a short run on a slow machine has one.
func (e *election) begin(next *leader) (former leader) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.terms++
	next.dies = e.terms%deathEvery == 2
	former, e.last = e.last, *next
	return former
}

// unseen reports whether an observer has yet to see the last leader go.
func (e *election) unseen() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for i := range e.deposed {
		if e.deposed[i].Load() < e.last.hold.Token {
			return true
		}
	}
	return false
}

// startElections starts the candidates, which are actors, and the observers, which go on until ctx ends.
func (w *Workload) startElections(ctx context.Context) {
	for _, e := range w.elections {
		newActor := func(seat int) *actor {
			stream := lanes*actorsPerLane + e.number*(candidates+1) + seat
			return &actor{Workload: w, seat: seat, rand: rand.New(rand.NewPCG(w.cfg.Seed, uint64(stream)))}
		}
		for seat := range candidates {
			c := &candidate{actor: newActor(seat), election: e}
			c.via = []int{0, 1, tenants}[seat] % w.cfg.Clients
			w.actors.Go(c.run)
		}
		for i := range observers {
			w.background.Go(func() { w.observe(ctx, e, e.number+i, &e.deposed[i]) })
		}
		w.background.Go(func() { newActor(candidates).dropIn(ctx, e) })
	}
}

// candidate is one replica of a service that elects its leader.
type candidate struct {
	*actor
	election *election
	dead     bool
}

func (c *candidate) run() {
	// A dead one is started again even at the end, so that there is someone to replace it.
	for c.ctx.Err() == nil && (!c.draining.Load() || c.dead) {
		if !c.guarded() {
			pace.Sleep(c.ctx, poll)
		} else if err := c.live(); err != nil {
			c.cfg.Logger.Error("cannot make a candidate's client", "error", err)
			return
		}
	}
}

// live campaigns with one client, until the candidate dies or the run ends.
func (c *candidate) live() (err error) {
	if c.client, err = client.New(c.clientConfig(c.via)); err != nil {
		return err
	}
	defer func() { _ = c.client.Close() }()
	owner, name := c.names.election(c.election.number)
	campaign := func(ctx context.Context, op *history.Op) error {
		work := func(ctx context.Context, token uint64) error {
			c.lead(ctx, op.ID, token)
			return nil
		}
		err := c.client.Lead(ctx, name, note(op.ID), work,
			client.Owner(owner), client.Note(note(op.ID)), client.TTL(c.between(time.Second, 2*time.Second)))
		if c.dead {
			return context.Canceled // no one is left to hear it
		}
		return err
	}
	for c.dead = false; ; {
		c.do(c.ctx, forever, history.Op{Kind: history.Campaign, Election: c.election.number}, campaign)
		if c.dead || c.draining.Load() || c.ctx.Err() != nil {
			return nil
		}
	}
}

// lead is the work of one term.
func (c *candidate) lead(ctx context.Context, campaign history.ID, token uint64) {
	lock := client.LockOf(ctx)
	term := c.log.Begin(history.Op{
		Kind: history.Term, Actor: c.seat, Election: c.election.number, Claim: campaign, Token: token,
		Guarded: true, Outcome: history.OK,
	})
	defer func() { term.Return = c.log.Now() }()
	// The work's own context decides, since that is all that a real leader has.
	believes := func() bool {
		now := c.log.Now()
		alive := ctx.Err() == nil
		if term.Leased = max(term.Leased, c.log.At(lock.ValidUntil())); alive {
			term.Believed = now
		}
		return alive
	}
	believes()
	self := leader{term: term.ID, hold: lock.Holds()[0], via: c.via}
	if former := c.election.begin(&self); former.dies || former.term != 0 && c.chance(30) {
		// To the recorder, a leader that was paused is one that died and then writes.
		c.write(ctx, c.clients[former.via], former)
	}
	length := c.between(20*time.Millisecond, 200*time.Millisecond)
	if !self.dies && c.chance(4) {
		// The loss ends the term, and Lead campaigns again. No check needs to know whether the call got through.
		_, _ = c.client.InterruptRun(ctx, lock.Run())
		length = 2 * time.Second
	}
	for end := time.Now().Add(length); believes() && time.Now().Before(end); {
		// After an unanswered write, the journal could not tell which of the later ones it has.
		if c.chance(30) && c.write(ctx, c.client, self).Outcome == history.Unknown {
			break
		}
		pace.Sleep(ctx, 20*time.Millisecond)
	}
	if believes(); self.dies {
		_ = c.client.Close()
		term.Died, c.dead = true, true
	}
}

func (c *candidate) write(ctx context.Context, via *client.Client, as leader) *history.Op {
	op := history.Op{
		Kind: history.SetValue, Actor: c.seat, Election: c.election.number, Claim: as.term, Deletes: c.chance(10),
	}
	return c.record(ctx, op, writeAs(via, as.hold))
}

// observe records one call of Observe. An observer that stays for the whole run says how far it has got in deposed.
func (w *Workload) observe(ctx context.Context, e *election, via int, deposed *atomic.Uint64) {
	if !w.awaitFormat(ctx) {
		return
	}
	owner, name := w.names.election(e.number)
	op := w.log.Begin(history.Op{Kind: history.Observe, Election: e.number, Whole: deposed != nil, Guarded: true})
	var token uint64
	for leader, err := range w.clients[via%len(w.clients)].Observe(ctx, name, client.Owner(owner)) {
		if err != nil {
			if ctx.Err() == nil {
				op.Error = err.Error()
			}
			return
		}
		if op.Seen = append(op.Seen, valueOf(leader)); len(op.Seen) == 1 {
			op.Return, op.Outcome = w.log.Now(), history.OK
		}
		if token = max(token, leader.Token); leader.None() && op.Whole {
			deposed.Store(token)
		}
	}
}

// dropIn keeps starting observers, each of which must join the first answer to the changes after it.
func (a *actor) dropIn(ctx context.Context, e *election) {
	for a.awaitFormat(ctx) {
		visit, cancel := context.WithTimeout(ctx, a.between(100*time.Millisecond, 2*time.Second))
		a.observe(visit, e, a.rand.IntN(len(a.clients)), nil)
		<-visit.Done()
		cancel()
	}
}

// probeLeaders asks one node for the elections' leaders without waiting for the answers. A paused node that wakes serves
// only its first few calls before it steps down, so those must be the ones that it would get wrong. Hence they have a
// connection of their own, outlast the pause, and are sent only when the journal has moved on.
func (w *Workload) probeLeaders(ctx context.Context, cfg client.Config, seat int) {
	conn, err := dialNode(cfg)
	if err != nil {
		w.cfg.Logger.Error("cannot probe a node", "error", err)
		return
	}
	defer func() { _ = conn.Close() }()
	var probes sync.WaitGroup
	defer probes.Wait()
	var asked uint64
	journal := w.watchers[0]
	for round := 0; w.awaitFormat(ctx) && pace.Sleep(ctx, probeInterval); round++ {
		if reached := journal.reached.Load(); reached > asked {
			asked = reached
			op := history.Op{Kind: history.ReadLeader, Actor: seat, Election: 1 + round%elections}
			probes.Go(func() { w.record(ctx, op, w.leaderAt(pb.NewRecorderServiceClient(conn))) })
		}
	}
}

// leaderAt asks one node for an election's leader.
func (w *Workload) leaderAt(node pb.RecorderServiceClient) callFunc {
	return func(ctx context.Context, op *history.Op) error {
		owner, name := w.names.election(op.Election)
		answer, err := node.GetValue(ctx, &pb.GetValueRequest{
			Caller: &pb.Caller{Tenant: owner}, Lock: &pb.LockName{Owner: owner, Name: name},
		})
		op.Seen, op.Revision = []history.Value{{}}, answer.GetRevision()
		if token := answer.GetLeaderToken(); token != 0 {
			op.Seen[0] = history.Value{Write: idOf(answer.Value.GetValue()), Token: token}
		}
		return err
	}
}
