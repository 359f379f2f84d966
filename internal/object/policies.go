package object

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/object/glob"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const policiesPath = "spec.locks.policies"

func checkPolicy(policy *pb.LockPolicy) *FieldError {
	if len(policy.GetLocks()) == 0 {
		return flawed(".locks", `name at least one lock or glob, or "*" for all of the Team's locks`)
	}
	flaw := cmp.Or(
		each(".locks", policy.GetLocks(), checkPolicyGlob),
		each(".modes", policy.GetModes(), checkMode),
		checkHoldTime(".maxHold", policy.GetMaxHoldMs()),
		checkHoldTime(".warnAfter", policy.GetWarnAfterMs()),
	)
	if flaw == nil && policy.GetMaxHoldMs() != 0 && policy.GetWarnAfterMs() >= policy.GetMaxHoldMs() {
		return flawed(".warnAfter", "it must be below maxHold, or no hold would last long enough to be reported")
	}
	return flaw
}

// checkPolicyGlob takes a comma for two names in one item, of which the policy would quietly protect neither.
func checkPolicyGlob(pattern string) *FieldError {
	if flaw := checkLockGlob(pattern); flaw != nil || !strings.Contains(pattern, ",") {
		return flaw
	}
	return flawed("", "the glob %q has a comma; make each an item of the list, or write ? for a comma in a name", pattern)
}

func checkMode(mode pb.LockMode) *FieldError {
	if mode < pb.LockMode_LOCK_MODE_EXCLUSIVE || mode > pb.LockMode_LOCK_MODE_COUNTED {
		return flawed("", "it is missing or unknown; the choices are exclusive, shared, counted")
	}
	return nil
}

func checkHoldTime(path string, ms uint64) *FieldError {
	if ms != 0 && (ms < 1000 || ms > uint64(limits.LongestHold.Milliseconds())) {
		return flawed(path, "it must be from 1s to %s", limits.FormatDuration(limits.LongestHold))
	}
	return nil
}

// modeSet has a bit for each mode.
type modeSet uint8

const (
	exclusive modeSet = 1 << pb.LockMode_LOCK_MODE_EXCLUSIVE
	allModes          = exclusive | 1<<pb.LockMode_LOCK_MODE_SHARED | 1<<pb.LockMode_LOCK_MODE_COUNTED
)

func modesOf(policy *pb.LockPolicy) modeSet {
	var set modeSet
	for _, mode := range policy.GetModes() {
		set |= 1 << mode
	}
	return cmp.Or(set, allModes)
}

// checkMembersCanBeTaken refuses a policy under which a pool could never give out one of its members.
func checkMembersCanBeTaken(pools []*pb.Pool, policies []*pb.LockPolicy) *FieldError {
	var barring []string
	for _, policy := range policies {
		if modesOf(policy)&exclusive == 0 {
			barring = append(barring, policy.GetLocks()...)
		}
	}
	barred := glob.NewSet(barring)
	for _, pool := range pools {
		for _, name := range memberNames(pool) {
			var pattern string
			if !barred.Find(glob.NewName(name), func(found string) bool { pattern = found; return true }) {
				continue
			}
			i := slices.IndexFunc(policies, func(policy *pb.LockPolicy) bool {
				return modesOf(policy)&exclusive == 0 && slices.Contains(policy.GetLocks(), pattern)
			})
			return flawed(policyField(i, "modes"), "%q matches the member %q of the pool %q, which takes its members "+
				"exclusively; add exclusive, or narrow the glob", pattern, name, pool.GetName())
		}
	}
	return nil
}

func policyField(i int, field string) string { return fmt.Sprintf("%s[%d].%s", policiesPath, i, field) }

// checkPoliciesAgree refuses valid policies that contradict each other. Where one is only stricter than another,
// as for "*" and "deploy-*", both apply.
func checkPoliciesAgree(policies []*pb.LockPolicy, steps *int) *FieldError {
	c := comparison{policies: policies, search: glob.Search{Longest: limits.Name, Steps: limits.PolicySteps}}
	for _, policy := range policies {
		c.modes = append(c.modes, modesOf(policy))
	}
	if flaw := c.checkSameGlobs(); flaw != nil {
		return flaw
	}
	for i := range policies {
		for j := range i {
			if flaw := cmp.Or(c.checkPair(i, j), c.checkTriples(i, j)); flaw != nil {
				return flaw
			}
		}
	}
	*steps += limits.PolicySteps - c.search.Steps
	return nil
}

// comparison compares the policies of a Team, which its methods name by index.
type comparison struct {
	policies []*pb.LockPolicy
	modes    []modeSet
	search   glob.Search
}

// setting is a field that a policy sets, with a number that stands for its value.
type setting struct {
	field string
	value int64
}

func (c *comparison) settings(i int) []setting {
	var all []setting
	add := func(isSet bool, field string, value int64) {
		if isSet {
			all = append(all, setting{field, value})
		}
	}
	p := c.policies[i]
	add(len(p.Modes) > 0, "modes", int64(c.modes[i]))
	add(p.MaxPriority != nil, "maxPriority", int64(p.GetMaxPriority()))
	add(p.MaxHoldMs != 0, "maxHold", int64(p.MaxHoldMs))
	add(p.WarnAfterMs != 0, "warnAfter", int64(p.WarnAfterMs))
	add(p.GetFreeOnExpiry(), "freeOnExpiry", 1)
	add(forbidsFreeing(p), "freeOnExpiry", 0)
	return all
}

func forbidsFreeing(policy *pb.LockPolicy) bool {
	return policy.FreeOnExpiry != nil && !*policy.FreeOnExpiry
}

// checkSameGlobs refuses two values of one field for the very same glob, of which one could never count.
func (c *comparison) checkSameGlobs() *FieldError {
	type subject struct{ pattern, field string }
	type source struct {
		policy int
		value  int64
	}
	first := make(map[subject]source)
	for i, policy := range c.policies {
		for _, s := range c.settings(i) {
			for _, pattern := range policy.GetLocks() {
				earlier, given := first[subject{pattern, s.field}]
				if !given {
					first[subject{pattern, s.field}] = source{i, s.value}
				} else if earlier.value != s.value {
					return flawed(policyField(i, s.field), "it contradicts policies[%d], which gives %q another value; keep one",
						earlier.policy, pattern)
				}
			}
		}
	}
	return nil
}

func (c *comparison) checkPair(i, j int) *FieldError {
	a, b := c.policies[i], c.policies[j]
	switch {
	case c.modes[i]&c.modes[j] == 0:
		return c.checkApart("modes", "have no mode in common", i, j)
	case a.GetFreeOnExpiry() && forbidsFreeing(b), forbidsFreeing(a) && b.GetFreeOnExpiry():
		return c.checkApart("freeOnExpiry", "both allow and forbid it", i, j)
	}
	return nil
}

// checkTriples finds three policies that each leave out another mode, though any two have one in common.
func (c *comparison) checkTriples(i, j int) *FieldError {
	common := c.modes[i] & c.modes[j]
	for k := range j {
		if common == 0 || common&c.modes[k] != 0 || c.modes[i]&c.modes[k] == 0 || c.modes[j]&c.modes[k] == 0 {
			continue
		}
		if flaw := c.checkApart("modes", "have no mode in common", i, j, k); flaw != nil {
			return flaw
		}
	}
	return nil
}

// checkApart refuses a field of policy i, if some lock is matched by it and by one or two others.
func (c *comparison) checkApart(field, problem string, i int, others ...int) *FieldError {
	name, err := c.sharedLock(nil, append([]int{i}, others...))
	if err != nil {
		return flawed(policyField(i, "locks"), "the policies that differ in %s have too many globs, or too long ones, "+
			"to check that no lock matches both; use fewer or simpler globs", field)
	}
	if name == "" {
		return nil
	}
	list := fmt.Sprintf("policies[%d]", others[0])
	if len(others) > 1 {
		list = fmt.Sprintf("policies[%d] and %s", others[1], list)
	}
	return flawed(policyField(i, field), "it contradicts %s: for a lock such as %q they %s", list, name, problem)
}

// sharedLock returns a name that the chosen globs match, and one glob of each of the policies, or "".
func (c *comparison) sharedLock(chosen []string, policies []int) (name string, err error) {
	if len(chosen) > 1 {
		if name, err = c.search.Common(chosen...); name == "" || len(policies) == 0 {
			return name, err
		}
	}
	chosen = slices.Grow(chosen, 1)
	for _, pattern := range c.policies[policies[0]].GetLocks() {
		if name, err = c.sharedLock(append(chosen, pattern), policies[1:]); name != "" || err != nil {
			break
		}
	}
	return name, err
}
