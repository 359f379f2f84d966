package fsm

import (
	"fmt"
	"iter"
	"slices"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// accessIndex is derived from the tables of objects. Each part is built when it is first asked
// for, and dropped when what it was built from changes, so it never changes an answer.
type accessIndex struct {
	policy *access.Policy
	homes  access.Homes
	cells  map[string]*CellConfig
	// changes counts the drops. It is not the same on each replica.
	changes uint64
}

func (m *Machine) objectsOf(of stored.Kind) iter.Seq2[string, *stored.Object] {
	return m.kind(of).table.Scan("", "")
}

func (m *Machine) policy() *access.Policy {
	if m.access.policy == nil {
		m.access.policy = access.NewPolicy(m.objectsOf)
	}
	return m.access.policy
}

func (m *Machine) homes() access.Homes {
	if m.access.homes == nil {
		m.access.homes = access.NewHomes(m.objectsOf)
	}
	return m.access.homes
}

func (m *Machine) rolesChanged(string) {
	m.access = accessIndex{homes: m.access.homes, changes: m.access.changes + 1}
}

func (m *Machine) cellChanged(cell string) {
	m.access.homes, m.access.changes = nil, m.access.changes+1
	delete(m.access.cells, cell)
	m.placementChanged(cell)
}

// AccessChanges returns a number that rises whenever some user's rights may have changed.
func (v View) AccessChanges() uint64 { return v.m.access.changes }

// rights returns what a caller may do, once its place has been checked. The caller must be that
// of a command or a read: the one in a claim has lost its groups.
func (m *Machine) rights(caller *stored.Caller) access.Rights {
	switch id := caller.GetIdentity(); {
	case caller.GetCell() != "":
		return access.OfCell(caller.Tenant)
	case id == nil:
		return access.All()
	case id.Kind == stored.IdentityKind_IDENTITY_KIND_NODE:
		return access.OfNode()
	case id.Kind != stored.IdentityKind_IDENTITY_KIND_USER:
		return access.Rights{}
	case slices.Contains(id.Groups, access.Admins):
		return access.All()
	default:
		return m.policy().OfUser(id.Name, id.Groups, m.homes)
	}
}

// Rights returns what a caller may do now. They can be used after the View.
func (v View) Rights(caller *stored.Caller) access.Rights { return v.m.rights(caller) }

// Permissions returns what a caller may do somewhere in the fleet.
func (v View) Permissions(caller *stored.Caller) access.Permission {
	if caller.GetCell() == "" {
		return v.m.rights(caller).Somewhere()
	}
	for _, slot := range v.m.placements.Get(caller.Cell).GetPlacement().GetTenants() {
		if !slot.Standby {
			return access.OfCell(slot.Name).Somewhere()
		}
	}
	return 0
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
	return refusal.New(pb.Code_CODE_PERMISSION_DENIED, "%s may not %s; that takes %s", Actor(caller), act, fmt.Sprintf(takes, args...))
}

// checkAllowed refuses a caller that has none of the permissions on a tenant.
func (m *Machine) checkAllowed(caller *stored.Caller, anyOf access.Permission, tenant, act string) *pb.Refusal {
	if m.rights(caller).On(tenant, "")&anyOf == 0 {
		return Denied(caller, act, "%s on tenant %s", anyOf.Either(), tenant)
	}
	return nil
}

// Sight is what a caller may see of locks at one moment. It can be used after the View.
type Sight struct {
	rights access.Rights
	// asked spares a long list the work of going through the bindings for each row.
	asked map[string]bool
}

// Sight returns what a caller may see, or refuses one that may see no lock.
func (v View) Sight(caller *stored.Caller) (*Sight, *pb.Refusal) {
	if r := v.m.checkPlace(caller); r != nil {
		return nil, r
	}
	rights := v.m.rights(caller)
	if rights.Somewhere()&access.LocksRead == 0 {
		return nil, Denied(caller, "read locks", "%s", access.LocksRead)
	}
	return &Sight{rights: rights}, nil
}

// All reports whether nothing is hidden.
func (s *Sight) All() bool { return s.rights.Everywhere(access.LocksRead) }

// Sees reports whether a tenant's claim on an owner's lock can be seen. Whoever may read a tenant
// sees its locks, and its claims on the locks of others.
func (s *Sight) Sees(owner, tenant string) bool { return s.All() || s.reads(owner) || s.reads(tenant) }

func (s *Sight) reads(tenant string) bool {
	reads, known := s.asked[tenant]
	if !known {
		if s.asked == nil {
			s.asked = map[string]bool{}
		}
		reads = s.rights.Allows(access.LocksRead, tenant, "")
		s.asked[tenant] = reads
	}
	return reads
}

// mayName reports whether a text for the caller may say more of a claim than its tenant.
func (m *Machine) mayName(caller *stored.Caller, owner string, claim *stored.Claim) bool {
	rights := m.rights(caller)
	return rights.Allows(access.LocksRead, owner, "") || rights.Allows(access.LocksRead, claim.Caller.Tenant, "") || sameUser(caller, claim.Caller)
}
