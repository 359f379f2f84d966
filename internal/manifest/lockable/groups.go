package lockable

import (
	"slices"

	"github.com/varroa-fleet/recorder/internal/limits"
)

// group is the resources of one pool. Both its lists are in the file's order.
type group struct {
	resources []resource
	labels    []string
	// carriers counts the resources that have each label.
	carriers map[string]int
}

// groupByLabels puts resources that share a label, directly or by way of others, into one group. Those with no
// label form a group too.
func groupByLabels(resources []resource) []*group {
	// This is a union-find over the labels, in which "" stands for having none.
	parent := make(map[string]string)
	root := func(label string) string {
		for parent[label] != "" {
			up := parent[label]
			if parent[up] != "" {
				parent[label] = parent[up]
			}
			label = up
		}
		return label
	}
	for _, r := range resources {
		for _, label := range r.labels {
			if a, b := root(r.labels[0]), root(label); a != b {
				parent[b] = a
			}
		}
	}

	var groups []*group
	byRoot := make(map[string]*group)
	for _, r := range resources {
		var key string
		if len(r.labels) > 0 {
			key = root(r.labels[0])
		}
		if byRoot[key] == nil {
			// Once a Team can have no more pools, the last takes the rest. Selectors still tell them apart.
			if len(groups) < limits.Pools {
				groups = append(groups, &group{carriers: make(map[string]int)})
			}
			byRoot[key] = groups[len(groups)-1]
		}
		byRoot[key].add(r)
	}
	return groups
}

func (g *group) add(r resource) {
	g.resources = append(g.resources, r)
	for _, label := range r.labels {
		if g.carriers[label]++; g.carriers[label] == 1 {
			g.labels = append(g.labels, label)
		}
	}
}

// name proposes a pool's name. That is a bare label only if the pool means what the label meant.
func (g *group) name(locks nameSet) (name, wholeLabel string) {
	if len(g.labels) == 0 {
		return "unlabelled", ""
	}
	commonest := slices.MaxFunc(g.labels, func(a, b string) int { return g.carriers[a] - g.carriers[b] })
	if g.carriers[commonest] == len(g.resources) {
		wholeLabel = commonest
	}
	// A list shows a pool's queue under its name, where it must not pass for that of a lock.
	if name = lockName(commonest); wholeLabel == "" || locks[name] > 0 {
		name = clip(name, limits.Name-suffixBytes) + "-pool"
	}
	return name, wholeLabel
}
