package access

import (
	"fmt"
	"slices"

	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// MayAudit reports whether rights allow reading a row: on its tenant, or on the owners of all its
// locks. A row that concerns no tenant takes the permission on the whole fleet.
func MayAudit(rights Rights, row *stored.Audit) bool {
	hidden := func(tenant string) bool { return !rights.Allows(AuditRead, tenant, "") }
	return !hidden(row.Tenant) || len(row.Owners) > 0 && !slices.ContainsFunc(row.Owners, hidden)
}

// A run id and a token are no secret: lists show them. So a claim remembers who made it, and only
// that cell or user may renew or end it without the permission to force a release.

// IsUser reports whether the caller has shown a user's identity.
func IsUser(caller *stored.Caller) bool {
	return caller.GetIdentity().GetKind() == stored.IdentityKind_IDENTITY_KIND_USER
}

// SameUser reports whether two callers are one user.
func SameUser(a, b *stored.Caller) bool {
	return IsUser(a) && IsUser(b) && a.Identity.Name == b.Identity.Name
}

// Actor names a caller as the audit log does.
func Actor(caller *stored.Caller) string {
	switch id := caller.GetIdentity(); {
	case caller.GetCell() != "":
		return "cell:" + caller.Cell
	case id == nil:
		return "admin"
	case id.Kind == stored.IdentityKind_IDENTITY_KIND_NODE:
		return "node:" + id.Name
	case id.Kind == stored.IdentityKind_IDENTITY_KIND_GATEWAY:
		return "gateway:" + id.Name
	default:
		return "user:" + id.Name
	}
}

// Denied says that a caller may not do an act, and what the act takes.
func Denied(caller *stored.Caller, act, takes string, args ...any) *pb.Refusal {
	return refusal.New(pb.Code_CODE_PERMISSION_DENIED,
		"%s may not %s; that takes %s", Actor(caller), act, fmt.Sprintf(takes, args...))
}

// OverAnyRun allows interrupting or ending any run. Freeing its locks is another matter.
const OverAnyRun = LocksRelease | PipelinesAdmin

// OverRuns has each permission that allows interrupting or ending some run.
const OverRuns = OverAnyRun | LocksAcquire | PipelinesWrite
