package jenkinsrbac

import (
	"cmp"
	"slices"

	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

type identity struct {
	kind pb.Kind
	name string
}

func (a identity) compare(b identity) int {
	return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name))
}

// catalog finds objects, and defines each role once.
type catalog struct {
	objects map[identity]*pb.Object
	used    map[identity]*definition
}

// newCatalog lets the last object of a kind and name win, and the built-in ones over all.
func newCatalog(objects []*pb.Object) *catalog {
	c := &catalog{objects: make(map[identity]*pb.Object), used: make(map[identity]*definition)}
	for _, o := range slices.Concat(objects, object.BuiltIns()) {
		c.objects[identity{object.KindOf(o), o.GetName()}] = o
	}
	return c
}

func (c *catalog) define(o *pb.Object) *definition {
	id := identity{object.KindOf(o), o.GetName()}
	if c.used[id] == nil {
		c.used[id] = define(o)
	}
	return c.used[id]
}
