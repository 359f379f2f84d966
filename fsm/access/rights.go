package access

import (
	"iter"
	"slices"

	"github.com/varroa-fleet/recorder/fsm/stored"
)

// Admins is the group that holds every permission with no binding.
const Admins = "varroa:admins"

// Rights are the permissions of one caller. They are good until the policy changes or the state's lock is
// let go, unless they are Detached. The zero value allows nothing.
type Rights struct {
	// fleet is what is held everywhere, and somewhere what is held in any scope.
	fleet, somewhere Permission
	// administers means that all of Jenkins is held everywhere.
	administers bool
	// tenant is the one that a cell acts as.
	tenant string

	// These are set only for a user: holders are it and its groups.
	policy  *Policy
	holders []*holder
	meter   *meter
	// reach is set by Reaching.
	reach int
}

// All returns the rights of an administrator.
func All() Rights {
	return Rights{fleet: Everything, somewhere: Everything, administers: true}
}

// OfNode returns the rights of a node that speaks for no one else.
func OfNode() Rights {
	return Rights{fleet: ClusterRead | ClusterAdmin, somewhere: ClusterRead | ClusterAdmin}
}

// OfCell returns the rights of a cell that acts as a tenant. Whether it may is its Placement's say.
func OfCell(tenant string) Rights {
	if tenant == "" {
		return Rights{}
	}
	return Rights{tenant: tenant, somewhere: ofCells}
}

// OfUser returns the rights that bindings give a user. They report the work of their checks to spend.
func (p *Policy) OfUser(name string, groups []string, spend func(rows int)) Rights {
	p.mu.RLock()
	defer p.mu.RUnlock()
	r := Rights{policy: p, meter: &meter{spend: spend}}
	r.meter.add(lookupSteps * len(groups))
	add := func(s subject) {
		if h := p.bySubject[s]; h != nil {
			t := p.tallyOf(h)
			r.holders = append(r.holders, h)
			r.fleet |= t.fleet.any
			r.somewhere |= t.somewhere.any
			r.administers = r.administers || t.administers > 0
		}
	}
	add(subject{stored.SubjectKind_SUBJECT_KIND_USER, name})
	for _, group := range groups {
		add(subject{stored.SubjectKind_SUBJECT_KIND_GROUP, group})
	}
	return r
}

// Allows reports whether the permission is held on one job of a tenant or, if job is empty, on any.
// Only the permissions on pipelines depend on the job.
func (r Rights) Allows(p Permission, tenant, job string) bool {
	return r.onTenant(p, tenant, matchingJob(job), globTest{}) == p
}

// On returns all that Allows would allow.
func (r Rights) On(tenant, job string) Permission {
	return r.onTenant(Everything, tenant, matchingJob(job), globTest{})
}

// OnLock returns what is held on a lock, in a tenant that owns or imports it. For a pattern that is what is held on
// every lock that it matches, and for a pool on every lock of its owner, since any may become a member.
func (r Rights) OnLock(tenant string, lock *stored.LockName) Permission {
	var test globTest
	switch name := NameIn(tenant, lock.Owner, lock.Name); lock.Kind {
	case stored.LockKind_LOCK_KIND_PATTERN:
		test = containing(name)
	case stored.LockKind_LOCK_KIND_POOL:
		test = containing(NameIn(tenant, lock.Owner, everything))
	default:
		test = matching(name)
	}
	return r.onTenant(Everything, tenant, globTest{}, test)
}

// OnRun is On for an act on a whole run, which may hold any lock. So the permission to force a release
// counts only if its scope has every lock.
func (r Rights) OnRun(tenant, job string) Permission {
	return r.On(tenant, job)&^LocksRelease | r.onTenant(LocksRelease, tenant, globTest{}, containing(everything))
}

// NameIn returns the name of an owner's job or lock in a tenant's scope, which is OWNER/NAME for an import.
func NameIn(tenant, owner, name string) string {
	if owner == tenant {
		return name
	}
	return owner + "/" + name
}

// own returns the caller's sets of bindings of one sort.
func (r Rights) own(sort scopeSort) (sets []*bindings) {
	r.meter.add(len(r.holders))
	for _, h := range r.holders {
		if h.bySort[sort].len > 0 {
			sets = append(sets, &h.bySort[sort])
		}
	}
	return sets
}

// narrowed yields those of the caller's own bindings that are also in one of the sets there, and perhaps
// more of its own. It walks whichever side is shorter, and ends early if the meter is past its limit.
func (r Rights) narrowed(own, there []*bindings) iter.Seq[*binding] {
	return func(yield func(*binding) bool) {
		walked, steps := own, bindingSteps
		shorter := total(there)*(1+len(own)) < total(own)
		if shorter {
			walked, steps = there, bindingSteps+lookupSteps*len(own)
		}
		for _, set := range walked {
			for b := range set.all {
				has := func(set *bindings) bool {
					_, found := set.get(b.key)
					return found
				}
				if !r.meter.add(steps) {
					return
				}
				if (!shorter || slices.ContainsFunc(own, has)) && !yield(b) {
					return
				}
			}
		}
	}
}

// onTenant returns which of the wanted permissions are held on a tenant. A scope with a list of jobs, or of
// locks, gives the permissions on those only if the list passes the test.
func (r Rights) onTenant(want Permission, tenant string, jobs, locks globTest) Permission {
	held := r.fleet
	if tenant != "" && tenant == r.tenant {
		held |= ofCells
	}
	open := want & r.somewhere & onTenants &^ held
	if open == 0 || r.policy == nil {
		return held & want
	}
	r.policy.mu.RLock()
	defer r.policy.mu.RUnlock()
	r.meter.add(2 * lookupSteps)
	found := r.byNaming(open, tenant, &jobs, &locks)
	if own := r.own(controllerScope); len(own) > 0 {
		walker := r.forCells()
		for home := range r.policy.Homes(tenant) {
			if found == open || !walker.meter.add(2*lookupSteps) {
				break
			}
			found |= walker.bySelecting(open&^found, own, home.Cell)
		}
	}
	return held&want | found
}

// byNaming returns which of the wanted permissions come from the bindings that name a tenant.
func (r Rights) byNaming(want Permission, tenant string, jobs, locks *globTest) (found Permission) {
	there := r.policy.byTenant[tenant]
	if there == nil {
		return 0
	}
	for b := range r.narrowed(r.own(tenantsScope), []*bindings{&there.bindings}) {
		given := b.permissions() & want &^ found
		if given == 0 {
			continue
		}
		t, named := b.globsOf(tenant)
		if !named {
			continue
		}
		if given&onJobs != 0 && !jobs.passes(t.jobs, r.meter) {
			given &^= onJobs
		}
		if given&onLocks != 0 && !locks.passes(t.locks, r.meter) {
			given &^= onLocks
		}
		if found |= given; found == want {
			break
		}
	}
	return found
}

// bySelecting returns which of the wanted permissions come from those of the caller's own controller
// scopes that select a cell.
func (r Rights) bySelecting(want Permission, own []*bindings, cell *stored.Object) (found Permission) {
	for b := range r.narrowed(own, r.policy.maySelect(cell, r.meter)) {
		if given := b.permissions() & want &^ found; given != 0 && r.selects(b, cell) {
			if found |= given; found == want {
				break
			}
		}
	}
	return found
}

func (r Rights) selects(b *binding, cell *stored.Object) bool {
	return r.meter.add(b.selectSteps) && b.selects(cell)
}

// Everywhere reports whether the permission is held on the whole fleet.
func (r Rights) Everywhere(p Permission) bool { return r.fleet&p == p }

// Somewhere returns what is held in any scope.
func (r Rights) Somewhere() Permission { return r.somewhere }

// OnCell returns what is held on the cell of a Placement, or with nil on a cell that has none.
func (r Rights) OnCell(cell *stored.Object) Permission {
	open := r.somewhere &^ r.fleet
	if open == 0 || r.policy == nil {
		return r.fleet
	}
	r.policy.mu.RLock()
	defer r.policy.mu.RUnlock()
	return r.fleet | r.bySelecting(open, r.own(controllerScope), cell)
}

// throughout returns which of the wanted permissions are held in every part of a scope.
func (r Rights) throughout(want Permission, s scope) Permission {
	if r.Everywhere(want) {
		return want
	}
	if len(s.tenants) == 0 {
		held := r.fleet & want
		for b := range r.containingCells(s.controllers) {
			if held |= b.permissions() & want; held == want {
				break
			}
		}
		return held
	}
	for same := range s.eachTenant {
		tenant, all := same[0].Name, containing(everything)
		// Only what is held on some jobs or locks, but not on all, depends on the scope's globs.
		want = r.onTenant(want, tenant, globTest{}, globTest{})
		partly := want & (onJobs | onLocks)
		partly &^= r.onTenant(partly, tenant, all, all)
		for _, t := range same {
			for _, inner := range orEverything(t.Jobs) {
				open := want & partly & onJobs
				want &^= open &^ r.onTenant(open, tenant, containing(inner), globTest{})
			}
			for _, inner := range orEverything(t.Locks) {
				open := want & partly & onLocks
				want &^= open &^ r.onTenant(open, tenant, globTest{}, containing(inner))
			}
		}
	}
	return want
}

// containingCells yields the caller's bindings whose controller scope has every cell that inner could select.
func (r Rights) containingCells(inner *stored.ControllerScope) iter.Seq[*binding] {
	return func(yield func(*binding) bool) {
		if inner == nil || r.policy == nil {
			return
		}
		r.policy.mu.RLock()
		defer r.policy.mu.RUnlock()
		innerSteps, own := selectorSteps(inner), r.own(controllerScope)
		for b := range r.narrowed(own, r.policy.mayContain(inner, r.meter)) {
			steps := 4*(b.selectSteps+len(inner.Namespaces)) + (1+selectorSteps(b.controllers))*innerSteps
			if !r.meter.add(steps) || b.containsCells(inner) && !yield(b) {
				return
			}
		}
	}
}

func orEverything(globs []string) []string {
	if len(globs) == 0 {
		return []string{everything}
	}
	return globs
}

// OnObject reports whether a permission is held on all that an object concerns.
func (r Rights) OnObject(p Permission, o *stored.Object) bool {
	switch o.Spec.(type) {
	case *stored.Object_Team:
		return r.Allows(p, o.Name, "")
	case *stored.Object_Placement:
		return r.Everywhere(p) || r.OnCell(o)&p == p
	case *stored.Object_VarroaRole, *stored.Object_JenkinsRole:
		// A role says nothing of any tenant, and only a binding to the fleet can allow its change.
		return r.somewhere&p == p
	}
	return r.throughout(p, scopeOf(o)) == p
}
