package cli

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

// memberView is what a holder is told of a lock: an element of VARROA_LOCK_MEMBERS, and a part of what
// "locks acquire" and "locks reserve" print.
type memberView struct {
	Name       string            `json:"name"`
	Properties map[string]string `json:"properties"`
}

func newMemberView(m client.Member) memberView { return memberView{m.Name, view.Pairs(m.Properties)} }

// formatMembers returns VARROA_LOCK_MEMBERS.
func formatMembers(lock *client.Lock) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // properties are often URLs, and a variable's size is limited
	must(encoder.Encode(view.Each(lock.Members(), newMemberView)))
	return strings.TrimSuffix(text.String(), "\n")
}

// describeLocks returns a view for each lock of a grant. One that is in no pool has no properties. Nor have namesakes
// of different owners, since a member comes without its owner.
func describeLocks(locks []client.Hold, members []client.Member) []memberView {
	return view.Each(locks, func(lock client.Hold) memberView {
		namesake := func(h client.Hold) bool { return h.Name == lock.Name && h.Owner != lock.Owner }
		i := slices.IndexFunc(members, func(m client.Member) bool { return m.Name == lock.Name })
		if i < 0 || slices.ContainsFunc(locks, namesake) {
			return newMemberView(client.Member{Name: lock.Name})
		}
		return newMemberView(members[i])
	})
}
