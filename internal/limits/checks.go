package limits

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// flaw says what is wrong with a one-line value, or returns "".
func flaw(value string, limit int) string {
	switch {
	case value == "":
		return "is empty"
	case len(value) > limit:
		return fmt.Sprintf("has %d bytes; the limit is %d", len(value), limit)
	case plainASCII(value):
		return ""
	case !utf8.ValidString(value):
		return fmt.Sprintf("%q is not UTF-8", value)
	case strings.ContainsFunc(value, unicode.IsControl):
		return fmt.Sprintf("%q has a control character", value)
	}
	return ""
}

func plainASCII(value string) bool {
	for i := range len(value) {
		if value[i] < ' ' || value[i] > '~' {
			return false
		}
	}
	return true
}

// CheckLockName refuses a bare lock name with INVALID_NAME.
func CheckLockName(name string) *pb.Refusal {
	if problem := flaw(name, Name); problem != "" {
		return refusal.New(pb.Code_CODE_INVALID_NAME, "the lock name %s", problem)
	}
	if strings.Contains(name, "/") {
		return refusal.New(pb.Code_CODE_INVALID_NAME, "the lock name %q has a slash; give the bare name, and the owner apart from it", name)
	}
	return nil
}

// CheckLine refuses a value that is empty, longer than limit, not UTF-8, or has a control
// character. The message calls the value what.
func CheckLine(what, value string, limit int) *pb.Refusal {
	if problem := flaw(value, limit); problem != "" {
		return refusal.Invalid("the %s %s", what, problem)
	}
	return nil
}

// CheckOptional is CheckLine for a value that may be empty.
func CheckOptional(what, value string, limit int) *pb.Refusal {
	if value == "" {
		return nil
	}
	return CheckLine(what, value, limit)
}

// CheckText refuses free text that is blank, too long or not UTF-8. It may have several lines.
func CheckText(what, value string) *pb.Refusal {
	switch {
	case strings.TrimSpace(value) == "":
		return refusal.Invalid("the %s is empty", what)
	case len(value) > Text:
		return refusal.Invalid("the %s has %d bytes; the limit is %d", what, len(value), Text)
	case !utf8.ValidString(value):
		return refusal.Invalid("the %s is not UTF-8", what)
	}
	return nil
}

// CheckJob checks the path of a job that is asked for. A glob must not be passed with a path that
// whoever opens it would resolve to another.
func CheckJob(path string) *pb.Refusal {
	if r := CheckLine("job path", path, Path); r != nil {
		return r
	}
	for segment := range strings.SplitSeq(path, "/") {
		if segment == "" || segment == "." || segment == ".." {
			return refusal.Invalid(`the job path %q has a part that is empty, "." or ".."`, path)
		}
	}
	return nil
}

// CheckLease refuses a lease outside its bounds.
func CheckLease(ttl time.Duration) *pb.Refusal {
	if ttl < MinLease || ttl > MaxLease {
		return refusal.Invalid("a lease of %s is outside the limits of 1s to 24h", ttl)
	}
	return nil
}

// CheckCaller checks the form of a caller's fields. Each may be absent.
func CheckCaller(c *pb.Caller) *pb.Refusal {
	if c.GetInstance() != "" && c.GetCell() == "" {
		return refusal.Invalid("an instance belongs to a cell; name the cell too")
	}
	return refusal.First(
		CheckOptional("tenant", c.GetTenant(), Name),
		CheckOptional("cell", c.GetCell(), Name),
		CheckOptional("instance", c.GetInstance(), Name),
		CheckOptional("job path", c.GetJob(), Path),
	)
}

// CheckTenant is CheckCaller for a call that must act as a tenant.
func CheckTenant(c *pb.Caller) *pb.Refusal {
	if c.GetTenant() == "" {
		return refusal.Invalid("this call acts as a tenant, and none is set")
	}
	return CheckCaller(c)
}

// CheckLock checks a lock's name, and then its owner.
func CheckLock(lock *pb.LockName) *pb.Refusal {
	return CheckLockOr(pb.LockKind_LOCK_KIND_UNSPECIFIED, lock)
}

// CheckLockOr is CheckLock for a call that also takes a pool, or a pattern.
func CheckLockOr(kind pb.LockKind, lock *pb.LockName) *pb.Refusal {
	r := refusal.First(CheckLockName(lock.GetName()), CheckOptional("owner", lock.GetOwner(), Name))
	switch given := lock.GetKind(); {
	case r != nil, given == pb.LockKind_LOCK_KIND_UNSPECIFIED:
		return r
	case given != kind:
		return refusal.Invalid("this call takes no name of the kind %s", given)
	case given == pb.LockKind_LOCK_KIND_PATTERN:
		return CheckLine("pattern", lock.Name, Pattern)
	}
	return nil
}

// CheckLockOrPool is CheckLock for a name that may be a pool's.
func CheckLockOrPool(lock *pb.LockName) *pb.Refusal {
	return CheckLockOr(pb.LockKind_LOCK_KIND_POOL, lock)
}

// CheckHold checks the form of a hold.
func CheckHold(hold *pb.Hold) *pb.Refusal {
	if r := refusal.First(CheckLockOrPool(hold.GetLock()), CheckLine("run id", hold.GetRun(), Name)); r != nil {
		return r
	}
	if hold.GetToken() == 0 {
		return refusal.Invalid("the token is missing")
	}
	return nil
}

// CheckRenewed is CheckHold for a hold that may have a key in place of its token.
func CheckRenewed(hold *pb.Hold) *pb.Refusal {
	switch {
	case hold.GetKey() == "":
		return CheckHold(hold)
	case hold.Token != 0:
		return refusal.Invalid("a hold is named by its token or by its key, not by both")
	}
	return refusal.First(CheckLockOrPool(hold.Lock), CheckLine("run id", hold.Run, Name), CheckLine("key", hold.Key, Name))
}

// CheckHolder checks what a caller says of itself. It may be nil.
func CheckHolder(h *pb.HolderDetails) *pb.Refusal {
	return refusal.First(
		CheckOptional("holder's host", h.GetHost(), Name),
		CheckOptional("holder's pod", h.GetPod(), Name),
		CheckOptional("holder's link", h.GetLink(), Link),
	)
}

// CheckSetValue checks the form of all of a write of a value but its key.
func CheckSetValue(req *pb.SetValueRequest) *pb.Refusal {
	if r := refusal.First(CheckLock(req.Lock), CheckTenant(req.Caller), CheckValue(req.Value)); r != nil {
		return r
	}
	if req.Token == 0 {
		return refusal.Invalid("the token is missing")
	}
	return nil
}

// CheckValue checks a lock's value, which may be empty and may have several lines.
func CheckValue(value string) *pb.Refusal {
	switch {
	case len(value) > Value:
		return refusal.Invalid("the value has %d bytes; the limit is %d KiB", len(value), Value>>10)
	case !utf8.ValidString(value):
		return refusal.Invalid("the value is not UTF-8; encode binary data, for example in base64")
	}
	return nil
}

// CheckAcquire checks the form of all of an acquire but its key and its lease.
func CheckAcquire(req *pb.AcquireRequest) *pb.Refusal {
	r := CheckLockOrPool(req.GetLock())
	for _, lock := range req.GetAlso() {
		r = refusal.First(r, CheckLock(lock))
	}
	r = refusal.First(r, CheckTenant(req.GetCaller()), CheckLine("run id", req.GetRun(), Name),
		CheckOptional("note", req.GetNote(), Note), CheckHolder(req.GetTerms().GetHolder()),
		CheckOptional("run id of the build", req.GetTerms().GetPartOf(), Name))
	switch {
	case r != nil:
	case req.Terms != nil && len(req.Terms.ProtoReflect().GetUnknown()) > 0:
		// To pass one over would grant the lock on other terms than were asked for.
		r = refusal.Invalid("the acquire has terms that this version does not know; upgrade it, or leave them out")
	case len(req.Also) >= Locks:
		r = refusal.Invalid("an acquire of %d locks is past the limit of %d", len(req.Also)+1, Locks)
	case req.Shared && req.Limit != 0:
		r = refusal.Invalid("a hold is either shared or counted; leave out shared, or the limit")
	case req.Limit > Holders:
		r = refusal.Invalid("a lock's limit must be from 1 to %d holders", Holders)
	default:
		r = refusal.First(checkPoolTerms(req), checkLengths(req))
	}
	return refusal.First(r, checkWithin("an acquire", req.GetWithin()))
}

// checkWithin checks the holds that a call runs inside.
func checkWithin(call string, holds []*pb.Hold) (r *pb.Refusal) {
	if len(holds) > Nesting {
		return refusal.Invalid("%s inside %d holds is past the limit of %d", call, len(holds), Nesting)
	}
	for _, hold := range holds {
		r = refusal.First(r, CheckHold(hold))
	}
	return r
}

// CheckFilter checks the owner and the name that narrow a list. Each may be absent.
func CheckFilter(owner, name string) *pb.Refusal {
	if name == "" {
		return CheckOptional("owner", owner, Name)
	}
	return CheckLock(&pb.LockName{Owner: owner, Name: name})
}

// CheckGrant checks the form of a grant check.
func CheckGrant(req *pb.CheckGrantRequest) *pb.Refusal {
	var target *pb.Refusal
	switch t := req.GetTarget().(type) {
	case *pb.CheckGrantRequest_Lock:
		target = CheckLockName(t.Lock)
	case *pb.CheckGrantRequest_Job:
		target = CheckJob(t.Job)
	default:
		target = refusal.Invalid("a grant check names either a lock or a job")
	}
	return refusal.First(target, CheckOptional("owner", req.GetOwner(), Name), CheckTenant(req.GetCaller()))
}
