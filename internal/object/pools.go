package object

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/object/glob"
	"github.com/varroa-fleet/recorder/internal/object/selector"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	poolsPath = "spec.locks.pools"
	// stepsPerMember is the work of checking a member, in the steps of a search among globs.
	stepsPerMember = 64
)

// checkLockRules checks a Team's pools and policies. Each check bounds the work of the next.
func checkLockRules(spec *pb.TeamSpec, steps *int) *FieldError {
	pools, policies := spec.GetLocks().GetPools(), spec.GetLocks().GetPolicies()
	if len(pools) > limits.Pools {
		return flawed(poolsPath, "there are %d pools; the limit is %d", len(pools), limits.Pools)
	}
	if len(policies) > limits.Policies {
		return flawed(policiesPath, "there are %d policies; the limit is %d", len(policies), limits.Policies)
	}
	roster := roster{pools: make(map[string]bool), poolOf: make(map[string]*pb.Pool)}
	if flaw := cmp.Or(each(poolsPath, pools, roster.add), each(policiesPath, policies, checkPolicy)); flaw != nil {
		return flaw
	}
	members, bytes := len(roster.poolOf), wildcardBytes(spec)
	*steps += members * (stepsPerMember + bytes)
	if members*bytes > limits.MemberGlobs {
		return flawed(poolsPath, "the pools have %d members, and the lock globs with wildcards in exports and policies "+
			"have %d bytes; the limit for their product is %d, so use fewer or shorter globs", members, bytes, limits.MemberGlobs)
	}
	return cmp.Or(checkPoliciesAgree(policies, steps), checkMembersCanBeTaken(pools, policies))
}

func wildcardBytes(spec *pb.TeamSpec) (total int) {
	count := func(patterns []string) {
		for _, pattern := range patterns {
			if !glob.IsLiteral(pattern) {
				total += len(pattern)
			}
		}
	}
	for _, export := range spec.GetExports() {
		count(export.GetLocks())
	}
	for _, policy := range spec.GetLocks().GetPolicies() {
		count(policy.GetLocks())
	}
	return total
}

// memberNames lists the members of a pool whose size has been checked.
func memberNames(pool *pb.Pool) []string {
	var names []string
	for _, member := range pool.GetMembers() {
		names = append(names, member.GetName())
	}
	for i := range int(pool.GetSize()) {
		names = append(names, pool.GetName()+"-"+strconv.Itoa(i+1))
	}
	return names
}

// roster has the pools of a Team that have been checked so far.
type roster struct {
	pools  map[string]bool
	poolOf map[string]*pb.Pool
}

func (r roster) add(pool *pb.Pool) *FieldError {
	if flaw := checkPool(pool); flaw != nil {
		return flaw
	}
	if r.pools[pool.GetName()] {
		return flawed(".name", "the pool %q is listed twice; keep one", pool.GetName())
	}
	r.pools[pool.GetName()] = true
	for i, name := range memberNames(pool) {
		if flaw := r.addMember(pool, name); flaw != nil {
			flaw.Path = ".size"
			if pool.GetSize() == 0 {
				flaw.Path = fmt.Sprintf(".members[%d].name", i)
			}
			return flaw
		}
	}
	return nil
}

func (r roster) addMember(pool *pb.Pool, name string) *FieldError {
	switch other := r.poolOf[name]; {
	case len(name) > limits.Name:
		return flawed("", "the member %q has %d bytes; the limit is %d, so shorten the pool's name", name, len(name), limits.Name)
	case other == pool:
		return flawed("", "the member %q is listed twice; keep one", name)
	case other.GetSize() > 0:
		return flawed("", "the member %q is one of those that the size of the pool %q stands for; a lock can be in only one pool",
			name, other.GetName())
	case other != nil:
		return flawed("", "the member %q is in the pool %q too; a lock can be in only one pool", name, other.GetName())
	case len(r.poolOf) == limits.TeamMembers:
		return flawed("", "the Team's pools pass the limit of %d members in all", limits.TeamMembers)
	}
	r.poolOf[name] = pool
	return nil
}

func checkPool(pool *pb.Pool) *FieldError {
	if flaw := checkPoolName("pool name", pool.GetName()); flaw != nil {
		return flaw
	}
	switch members, size := len(pool.GetMembers()), pool.GetSize(); {
	case members > 0 && size > 0:
		return flawed(".size", "the pool has members too; keep either members or size")
	case members == 0 && size == 0:
		return flawed(".members", "the pool is empty; list its members, or give it a size of at least 1")
	case members > limits.PoolMembers:
		return flawed(".members", "there are %d members; the limit for one pool is %d", members, limits.PoolMembers)
	case size > limits.PoolMembers:
		return flawed(".size", "%d is too many; the limit for one pool is %d", size, limits.PoolMembers)
	}
	return each(".members", pool.GetMembers(), CheckMember)
}

// checkPoolName checks the name of a pool or of a member.
func checkPoolName(what, name string) *FieldError {
	if flaw := cmp.Or(line(".name", what, name, limits.Name), at(".name", limits.CheckLockName(name))); flaw != nil {
		return flaw
	}
	if strings.Contains(name, ",") {
		return flawed(".name", "the %s %q has a comma, which is what separates names in a list of them", what, name)
	}
	if !glob.IsLiteral(name) {
		return flawed(".name", "the %s %q has a * or a ?, but is no glob; give an exact name", what, name)
	}
	return nil
}

// CheckMember checks one member of a pool. The path of a flaw is relative to the member.
func CheckMember(member *pb.PoolMember) *FieldError {
	if size := member.SizeVT(); size > limits.MemberBytes {
		return flawed("", "the member has %d bytes with its labels, properties and description; the limit is %d KiB",
			size, limits.MemberBytes>>10)
	}
	return cmp.Or(
		checkPoolName("member name", member.GetName()),
		eachEntry(".labels", "label key", member.GetLabels(), checkMemberLabel),
		eachEntry(".properties", "property name", member.GetProperties(), func(_, value string) *FieldError {
			return lines("", "property value", value)
		}),
		lines(".description", "description", member.GetDescription()),
	)
}

// eachEntry checks the map at path, whose keys the message calls what. Check gives flaws with no path.
func eachEntry(path, what string, entries map[string]string, check func(key, value string) *FieldError) *FieldError {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if flaw := line(path, what, key, limits.Name); flaw != nil {
			return flaw
		}
		if flaw := check(key, entries[key]); flaw != nil {
			flaw.Path = path + "." + key
			return flaw
		}
	}
	return nil
}

func checkMemberLabel(key, value string) *FieldError {
	const problem = "a selector could not name the label %s %q; leave out spaces and any of , = ! & | ( ) < >"
	switch {
	case !selector.Nameable(key):
		return flawed("", problem, "key", key)
	case !selector.Nameable(value):
		return flawed("", problem, "value", value)
	case value == "":
		return nil
	}
	return line("", "label value", value, limits.Name)
}

// lines checks text that may be empty, or have several lines.
func lines(path, what, text string) *FieldError {
	if !utf8.ValidString(text) {
		return flawed(path, "the %s is not UTF-8", what)
	}
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
		return flawed(path, "the %s %.64q has a control character", what, text)
	}
	return nil
}
