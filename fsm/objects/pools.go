package objects

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/object/glob"
	"github.com/varroa-fleet/recorder/internal/object/selector"
)

// lockRules is a Team's pools and policies, indexed. It is built when the Team changes, and never changes itself.
type lockRules struct {
	pools    []*Pool // by name
	members  map[string]memberOf
	policies []*stored.LockPolicy
	// ruled has the policies' globs, each with the number of its policy.
	ruled exportedGlobs
}

type memberOf struct {
	pool   *Pool
	number int
}

// Pool is the definition of a pool. Each question about its members is answered by a few operations on sets, so
// that the queue of a large pool can ask it for thousands of waiters.
type Pool struct {
	Owner, Name string
	Members     []*stored.PoolMember
	All         MemberSet

	rules *lockRules
	// byLabel has the members under KEY, and under KEY=VALUE.
	byLabel sets[string]
	// byExport and byPolicy have the members that match, under the number of an export or a policy.
	byExport, byPolicy sets[int]
	// byImporter is a cache.
	byImporter sets[string]
}

type sets[K comparable] map[K]*MemberSet

var noMembers MemberSet

func (s sets[K]) of(key K) *MemberSet {
	if set := s[key]; set != nil {
		return set
	}
	return &noMembers
}

func (s sets[K]) add(key K, member int) {
	if s[key] == nil {
		s[key] = &MemberSet{}
	}
	s[key].Put(member, true)
}

// indexRules has the index of pools and policies follow the change of a Team, and returns its work in rows. The
// Team's row must have been written.
func (w *Writer) indexRules(c access.Change) (rows int) {
	owner, spec := c.Key().Name, c.After.GetTeam().GetLocks()
	if len(spec.GetPools())+len(spec.GetPolicies()) == 0 {
		w.rules.Delete(owner)
		return 0
	}
	rules := &lockRules{members: map[string]memberOf{}, policies: spec.Policies}
	for i, policy := range spec.Policies {
		rules.ruled.add(i, policy.Locks, nil)
	}
	rules.ruled.index()
	exports, steps := &w.exportsOf(owner).locks, 0
	for _, pool := range spec.Pools {
		p := &Pool{
			Owner: owner, Name: pool.Name, Members: membersOf(pool), rules: rules,
			byLabel: sets[string]{}, byExport: sets[int]{}, byPolicy: sets[int]{}, byImporter: sets[string]{},
		}
		for i, member := range p.Members {
			rules.members[member.Name] = memberOf{p, i}
			p.All.Put(i, true)
			for _, label := range member.Labels {
				p.byLabel.add(label.Key, i)
				p.byLabel.add(label.Key+"="+label.Value, i)
			}
			steps += exports.matches(member.Name, func(export int) { p.byExport.add(export, i) })
			steps += rules.ruled.matches(member.Name, func(policy int) { p.byPolicy.add(policy, i) })
		}
		rules.pools = append(rules.pools, p)
	}
	slices.SortFunc(rules.pools, func(a, b *Pool) int { return strings.Compare(a.Name, b.Name) })
	w.rules.Set(owner, rules)
	return len(rules.members)/2 + steps/glob.StepsPerRow
}

// indexRows is the most that indexRules takes for a Team, which may be nil. A few bytes can stand for many members.
func indexRows(team *stored.Team) int {
	members, globBytes := 0, 0
	count := func(globs []string) {
		for _, pattern := range globs {
			if !glob.IsLiteral(pattern) {
				globBytes += len(pattern)
			}
		}
	}
	for _, pool := range team.GetLocks().GetPools() {
		members += len(pool.Members) + int(pool.Size)
	}
	for _, export := range team.GetExports() {
		count(export.Locks)
	}
	for _, policy := range team.GetLocks().GetPolicies() {
		count(policy.Locks)
	}
	return members/2 + members*globBytes/glob.StepsPerRow
}

// matches visits the number of each export, or policy, once for each of its globs that matches. It returns its steps.
func (e *exportedGlobs) matches(text string, visit func(number int)) (steps int) {
	const visitSteps = 4
	name := glob.NewName(text)
	e.set.Find(name, func(pattern string) bool {
		for _, m := range e.globs.of(pattern) {
			name.Steps += visitSteps
			visit(m.export)
		}
		return false
	})
	return name.Steps
}

func membersOf(pool *stored.Pool) []*stored.PoolMember {
	members := slices.Clip(pool.Members)
	for i := range int(pool.Size) {
		members = append(members, &stored.PoolMember{Name: pool.Name + "-" + strconv.Itoa(i+1)})
	}
	return members
}

func (v *View) rulesOf(owner string) *lockRules {
	rules, _ := v.rules.Get(owner)
	return rules
}

func (r *lockRules) poolsFrom(name string) []*Pool {
	if r == nil {
		return nil
	}
	i, _ := slices.BinarySearchFunc(r.pools, name, func(p *Pool, name string) int { return strings.Compare(p.Name, name) })
	return r.pools[i:]
}

// Pool returns an owner's pool, or nil.
func (v *View) Pool(owner, name string) *Pool {
	if pools := v.rulesOf(owner).poolsFrom(name); len(pools) > 0 && pools[0].Name == name {
		return pools[0]
	}
	return nil
}

// Pools yields the pools in order, from that of an owner and a name on.
func (v *View) Pools(owner, name string) iter.Seq[*Pool] {
	return func(yield func(*Pool) bool) {
		v.rules.Ascend(owner, func(next string, rules *lockRules) bool {
			if next != owner {
				name = ""
			}
			return !slices.ContainsFunc(rules.poolsFrom(name), func(p *Pool) bool { return !yield(p) })
		})
	}
}

// PoolOf returns the pool that a lock is a member of, or nil, and its number there.
func (v *View) PoolOf(owner, name string) (*Pool, int) {
	rules := v.rulesOf(owner)
	if rules == nil {
		return nil, 0
	}
	m := rules.members[name]
	return m.pool, m.number
}

// Lock returns the lock that a member is.
func (p *Pool) Lock(member int) *stored.LockName {
	return &stored.LockName{Owner: p.Owner, Name: p.Members[member].Name}
}

// Exported returns the members that a tenant may use, and what that is to be charged. The set must not be changed.
func (v *View) Exported(p *Pool, tenant string) (members *MemberSet, rows int) {
	if tenant == p.Owner {
		return &p.All, 0
	}
	exports := v.exportsOf(p.Owner).locks.callers.of(tenant)
	if len(exports) > 0 && p.byImporter[tenant] == nil {
		members = &MemberSet{}
		for _, m := range exports {
			members.Add(p.byExport.of(m.export))
		}
		p.byImporter[tenant] = members
	}
	return p.byImporter.of(tenant), len(exports) / 32
}

// Selected returns the members that a selector chooses. The server has checked its form.
func (p *Pool) Selected(text string) *MemberSet {
	terms, _ := selector.Parse(text)
	members := p.All
	for _, t := range terms {
		label := t.Key
		if t.HasValue {
			label += "=" + t.Value
		}
		if t.Not {
			members.Remove(p.byLabel.of(label))
		} else {
			members = *members.And(p.byLabel.of(label))
		}
	}
	return &members
}

// Named returns those of some locks that are members.
func (p *Pool) Named(names []string) *MemberSet {
	var members MemberSet
	for _, name := range names {
		if m := p.rules.members[name]; m.pool == p {
			members.Put(m.number, true)
		}
	}
	return &members
}

// Policies yields each policy that matches some member, with those members.
func (p *Pool) Policies() iter.Seq2[*stored.LockPolicy, *MemberSet] {
	return func(yield func(*stored.LockPolicy, *MemberSet) bool) {
		for i, policy := range p.rules.policies {
			if members := p.byPolicy[i]; members != nil && !yield(policy, members) {
				return
			}
		}
	}
}

// Policies returns the policies that match a lock, in the Team's order.
func (v *View) Policies(lock *stored.LockName) (policies []*stored.LockPolicy) {
	rules := v.rulesOf(lock.Owner)
	if rules == nil {
		return nil
	}
	var numbers []int
	v.tx.Spend(rules.ruled.matches(lock.Name, func(policy int) { numbers = append(numbers, policy) }) / glob.StepsPerRow)
	slices.Sort(numbers)
	for _, i := range slices.Compact(numbers) {
		policies = append(policies, rules.policies[i])
	}
	return policies
}
