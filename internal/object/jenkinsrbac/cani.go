package jenkinsrbac

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/internal/object"
)

// Check is one of the four things that must be right for Jenkins to allow something.
type Check string

// The checks.
const (
	CheckSubject    Check = "subject"
	CheckScope      Check = "scope"
	CheckRole       Check = "role"
	CheckPermission Check = "permission"
)

// mostNotes bounds the other bindings that a denial tells of.
const mostNotes = 5

// Answer is what Jenkins would decide, and why.
type Answer struct {
	Allowed bool `json:"allowed"`
	// Permission is the name in JCasC of the one asked about.
	Permission string `json:"permission"`
	// Failed is set for a denial.
	Failed Check `json:"failed,omitempty"`
	// Binding is the one that allows it, or that comes closest.
	Binding     string `json:"binding,omitempty"`
	BindingKind string `json:"bindingKind,omitempty"`
	Role        string `json:"role,omitempty"`
	Reason      string `json:"reason"`
	// Notes is what else may be in the way.
	Notes []string `json:"notes,omitempty"`
}

// Can answers as Jenkins would under the policy's Config. An error means a flawed question.
func (p *Policy) Can(q Question) (Answer, error) {
	if err := q.Check(); err != nil {
		return Answer{}, err
	}
	asked, err := p.permission(q.Permission)
	if err != nil {
		return Answer{}, err
	}
	a := p.holds(q, asked, q.target())
	if !a.Allowed {
		a = p.diagnose(q, asked)
	} else if obstacle := p.obstacle(q, asked); obstacle != "" {
		a.Allowed, a.Failed, a.Reason = false, CheckPermission, obstacle+", though "+a.Reason
		folder := q
		folder.Item = q.Item[:max(strings.LastIndexByte(q.Item, '/'), 0)]
		if folder.Item != "" && p.obstacle(folder, jobRead) != "" {
			const note = "a Folder binding for %q with propagate: None opens the way there, and none of its other items"
			a.Notes = append(a.Notes, fmt.Sprintf(note, folder.Item))
		}
	}
	if asked == jobCreate {
		a = p.withNaming(q, a)
	}
	if f, _ := asked.fact(); f.property != "" {
		a.Notes = append(a.Notes, fmt.Sprintf("this assumes that Jenkins runs with -D%s=true; otherwise it has %s switched off", f.property, asked))
	}
	a.Permission = string(asked)
	return a, nil
}

// holds looks for a role that gives the asker a permission on t, and prefers one that was written
// to one that is only a passage.
func (p *Policy) holds(q Question, asked permission, t target) Answer {
	var passage Answer
	for _, b := range p.bindings {
		if !q.isAmong(b.subjects) {
			continue
		}
		for _, r := range b.roles {
			held := asked.grantedBy(r.permissions)
			if held == "" || !r.covers(t) {
				continue
			}
			reason := fmt.Sprintf("%s grants %s", b, held)
			if r.passage {
				reason += " on the way to its folder"
			} else {
				reason += " through " + object.Describe(b.definition.source)
			}
			if held != asked {
				reason += ", which implies " + string(asked)
			}
			a := b.answer("", reason)
			if !r.passage {
				return a
			}
			passage = a
		}
	}
	return passage
}

// obstacle names what keeps the asker from getting to the target, or returns "".
func (p *Policy) obstacle(q Question, asked permission) string {
	if !p.holds(q, overallRead, target{section: global}).Allowed {
		return fmt.Sprintf("%q lacks %s, which every request needs", q.User, overallRead)
	}
	if q.Item == "" {
		return ""
	}
	for _, path := range lineage(q.Item) {
		if p.holds(q, jobRead, target{items, path}).Allowed {
			continue
		}
		if path != q.Item {
			return fmt.Sprintf("%q lacks %s on the folder %q above the item", q.User, jobRead, path)
		}
		if asked != jobDiscover {
			return fmt.Sprintf("%q lacks %s on the item, and so cannot open it", q.User, jobRead)
		}
	}
	return ""
}

// finding is why one binding does not allow something. The lowest distance is the likeliest cause.
type finding struct {
	distance int
	Answer
}

// diagnose explains why no role gives the asker a permission.
func (p *Policy) diagnose(q Question, asked permission) Answer {
	nobody := fmt.Sprintf("no binding for cell %q names the user %q", p.placement.GetName(), q.User)
	if len(q.Groups) > 0 {
		nobody += fmt.Sprintf(" or a group among %q", q.Groups)
	}
	anyCase := q
	anyCase.IgnoreCase = true
	var own, others []finding
	for _, b := range p.bindings {
		switch {
		case q.isAmong(b.subjects):
			own = append(own, b.shortfall(asked, q.target()))
		case b.source == nil || len(b.roles) == 0: // It is no one's to change, or gives nothing here.
		case asked.grantedBy(b.roles[0].permissions) == "" || !b.reach.covers(q.target()): // It would not help.
		case anyCase.isAmong(b.subjects):
			reason := b.String() + " writes the name in another case, and grants it if the security realm ignores case"
			others = append(others, finding{0, b.answer(CheckSubject, reason)})
		default:
			others = append(others, finding{1, b.answer(CheckSubject, b.String()+" grants it, but to others")})
		}
	}
	if len(own) == 0 {
		own = []finding{{Answer: Answer{Failed: CheckSubject, Reason: nobody}}}
	}
	closest := func(a, b finding) int { return cmp.Compare(a.distance, b.distance) }
	slices.SortStableFunc(own, closest)
	slices.SortStableFunc(others, closest)
	a, rest := own[0].Answer, slices.Concat(own[1:], others)
	for _, f := range rest[:min(len(rest), mostNotes)] {
		a.Notes = append(a.Notes, f.Reason)
	}
	return a
}

// shortfall explains a binding that names the asker.
func (b *binding) shortfall(asked permission, t target) finding {
	outside := b.elsewhere
	if outside == "" && !b.reach.covers(t) {
		outside = fmt.Sprintf("it covers %s, not %s", b.where, t)
	}
	fails := func(distance int, check Check, why string) finding {
		return finding{distance, b.answer(check, fmt.Sprintf("%s names them, but %s", b, why))}
	}
	switch {
	case outside == "" && b.broken != "":
		return fails(2, CheckRole, b.broken)
	case outside == "":
		return fails(3, CheckPermission, fmt.Sprintf("%s does not give %s", object.Describe(b.definition.source), asked))
	case b.definition == nil || asked.grantedBy(b.definition.permissions) == "":
		return fails(4, CheckScope, outside)
	case b.elsewhere != "":
		return fails(1, CheckScope, outside)
	}
	return fails(0, CheckScope, outside)
}

func (b *binding) String() string {
	if b.source == nil {
		return b.title
	}
	return object.Describe(b.source)
}

func (b *binding) answer(failed Check, reason string) Answer {
	a := Answer{Allowed: failed == "", Failed: failed, Reason: reason}
	if b.source != nil {
		a.Binding, a.BindingKind = b.source.GetName(), object.KindName(object.KindOf(b.source))
	}
	if b.definition != nil {
		a.Role = b.definition.source.GetName()
	}
	return a
}
