package fsm

import (
	"github.com/varroa-fleet/recorder/internal/access"
	"github.com/varroa-fleet/recorder/internal/fsm/stored"
)

// rights returns what a caller may do, once its place has been checked.
func (m *Machine) rights(caller *stored.Caller) access.Rights {
	if caller.GetCell() != "" {
		return access.OfCell(caller.Tenant)
	}
	return access.All()
}
