// Package access says what a caller may do. It is pure: roles and placements are passed in.
package access

// Permission is a verb on a resource. No permission implies another.
type Permission string

// The permissions on runs and jobs.
const (
	PipelinesRead  Permission = "pipelines:read"
	PipelinesWrite Permission = "pipelines:write"
)

// Rights are the permissions of one caller.
type Rights struct {
	all    bool
	tenant string
}

// All returns the rights of an administrator.
func All() Rights { return Rights{all: true} }

// OfCell returns the rights of a cell that acts as a tenant.
func OfCell(tenant string) Rights { return Rights{tenant: tenant} }

// Allows reports whether the permission is held on one job of a tenant or, if job is empty, on any.
func (r Rights) Allows(_ Permission, tenant, _ string) bool {
	return r.all || tenant == r.tenant
}
