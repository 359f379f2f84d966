package jenkinsrbac

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// binding is a binding of either kind, with its role looked up.
type binding struct {
	// source is nil for those of the mite and the builds, which have a title instead.
	source   *pb.Object
	title    string
	subjects []*pb.Subject
	// elsewhere says why it does not apply to this cell, and broken why it leads to no role.
	elsewhere, broken string
	definition        *definition
	// reach is the objects that it covers, and where says that in words.
	reach reach
	where string
	// roles is what it adds to the configuration.
	roles []role
}

// reach selects objects. The global section covers all, and has no pattern.
type reach struct {
	section section
	pattern string
	// outside has top-level folders, in any case, that it leaves out.
	outside []string
}

// role is a role of role-strategy, less its subjects. Those of one section and name are the same.
type role struct {
	reach
	name        string
	permissions []permission
	// passage marks a role that only lets the subjects get to a folder.
	passage bool
}

var overallReader = role{
	reach: reach{section: global}, name: "varroa:overall-read", permissions: []permission{overallRead}, passage: true,
}

func (b *binding) lookUp(c *catalog, name string) {
	o := c.objects[identity{pb.Kind_KIND_JENKINS_ROLE, name}]
	if o == nil {
		b.broken = fmt.Sprintf("the JenkinsRole %q does not exist", name)
	} else if err := object.Validate(o); err != nil {
		b.broken = err.Error()
	} else {
		b.definition = c.define(o)
	}
}

// aim sets what the binding covers. A folder or a pattern narrows a Global role to items.
func (b *binding) aim(scope *pb.JenkinsScope) {
	kind := global
	if b.definition != nil {
		kind = b.definition.section
	}
	switch scope.GetType() {
	case pb.JenkinsScopeType_JENKINS_SCOPE_TYPE_FOLDER:
		if kind == agents {
			b.broken = object.Describe(b.definition.source) + " is an Agent role, and agents are in no folder"
		}
		below, words := "", "alone (propagate: None)"
		switch scope.GetPropagate() {
		case pb.Propagation_PROPAGATION_CHILDREN:
			below, words = "(/[^/]+)?", "and its children (propagate: Children)"
		case pb.Propagation_PROPAGATION_SUBTREE:
			below, words = "(/.+)?", "and all below it"
		default:
		}
		b.reach = reach{section: items, pattern: regexp.QuoteMeta(scope.GetFolder()) + below}
		b.where = fmt.Sprintf("the folder %q %s", scope.GetFolder(), words)
	case pb.JenkinsScopeType_JENKINS_SCOPE_TYPE_PATTERN:
		if kind == global {
			kind = items
		}
		b.reach = reach{section: kind, pattern: scope.GetPattern()}
		b.where = fmt.Sprintf("the %s that match %#q", kind, scope.GetPattern())
	default:
		if b.reach = (reach{section: kind}); kind != global {
			b.reach.pattern, b.where = ".*", "only "+string(kind)
		}
	}
}

// grant makes the binding's roles. Roles of one name collapse in Jenkins, so the names are made of
// parts that cannot hold the colon between them, nor begin with the @ of a macro.
func (b *binding) grant(scope *pb.JenkinsScope) {
	name := url.QueryEscape(b.definition.source.GetName())
	if b.definition.source.GetVarroaRole() != nil {
		name = "varroarole:" + name
	}
	if b.reach.section != global {
		name += ":" + url.QueryEscape(b.source.GetName())
	}
	b.roles = []role{{reach: b.reach, name: name, permissions: b.definition.within(b.reach.section)}}
	if scope.GetType() != pb.JenkinsScopeType_JENKINS_SCOPE_TYPE_FOLDER {
		return
	}
	b.roles = append(b.roles, overallReader)
	var folders []string
	for _, folder := range lineage(scope.GetFolder()) {
		folders = append(folders, regexp.QuoteMeta(folder))
	}
	path := reach{section: items, pattern: strings.Join(folders, "|")}
	b.roles = append(b.roles, role{reach: path, name: name + ":path", permissions: []permission{jobRead}, passage: true})
}

// lineage returns the folders above an item, from the top, and then the item.
func lineage(path string) []string {
	var paths []string
	for i := range len(path) {
		if path[i] == '/' {
			paths = append(paths, path[:i])
		}
	}
	return append(paths, path)
}
