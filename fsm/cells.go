package fsm

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/varroa-fleet/recorder/fsm/access"
	"github.com/varroa-fleet/recorder/fsm/stored"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// CellConfig is what configures one cell. It is shared, and must not be changed.
type CellConfig struct {
	Placement *stored.Object
	// Access has the bindings that select the cell, and roles. Their status may be out of date.
	Access  []*stored.Object
	Version string
}

// Cell returns a cell's configuration. While no object changes, that costs one look-up.
func (v View) Cell(caller *stored.Caller, cell string) (*CellConfig, *pb.Refusal) {
	if own := caller.GetCell(); own != "" && own != cell {
		return nil, Denied(caller, "read another cell", "%s", access.CellsRead)
	}
	config := v.m.cellConfig(cell)
	switch {
	case caller.GetCell() == "" && (config == nil || v.m.rights(caller).OnCell(config.Placement)&access.CellsRead == 0):
		return nil, refusal.New(pb.Code_CODE_NOT_FOUND, "there is no Placement named %s%s", cell, v.m.orUnreadable(caller, access.CellsRead))
	case config == nil:
		return nil, refusal.New(pb.Code_CODE_NOT_READY, "cell %s has no Placement", cell)
	}
	return config, nil
}

func (m *Machine) cellConfig(cell string) *CellConfig {
	if config := m.access.cells[cell]; config != nil {
		return config
	}
	placement := m.placements.Get(cell)
	if placement == nil {
		return nil
	}
	config := &CellConfig{Placement: placement, Access: m.policy().ForCell(placement)}
	// A restored cluster may use a version again, but not at the same time.
	hash := sha256.New()
	for _, o := range append([]*stored.Object{placement}, config.Access...) {
		fmt.Fprint(hash, int32(kindOf(o)), sep, o.Name, sep, o.Version, sep, o.Updated, sep)
	}
	config.Version = hex.EncodeToString(hash.Sum(nil)[:16])
	if m.access.cells == nil {
		m.access.cells = map[string]*CellConfig{}
	}
	m.access.cells[cell] = config
	return config
}
