package model

import (
	"fmt"
	"slices"

	"github.com/anishathalye/porcupine"

	"github.com/varroa-fleet/recorder/chaos/internal/history"
)

// action is what a step does to one lock, or says of it.
type action string

const (
	grant          action = "grant"
	free           action = "free"
	freePresent    action = "free, and it was there"
	force          action = "force"
	tryForce       action = "force, if releasing"
	bar            action = "bar renews"
	interrupt      action = "interrupt"
	lapse          action = "lapse"
	isHeld         action = "is held"
	isNotHeld      action = "is not held"
	isNotReleasing action = "is not releasing"
	isAbsent       action = "is absent"
	freeze         action = "freeze"
	thaw           action = "thaw, if frozen"
	thawFrozen     action = "thaw, and it was frozen"
	expireFreeze   action = "end of a timed freeze"
	isThawed       action = "is not frozen"
	export         action = "export"
	revoke         action = "revoke"
	isExported     action = "is exported"
	isRevoked      action = "is not exported"
	write          action = "write"
	tryWrite       action = "write, if held"
	hasValue       action = "has the value"
	hasLeader      action = "has the leader"
)

// step is an operation's share in one lock, with the outcome folded in.
type step struct {
	action action
	// subject is the acquire or the freeze that the step concerns, if any.
	subject *history.Op
	// value is what it writes, or has read.
	value history.Value
}

type holder struct {
	claim     *history.Op
	releasing bool
	// barred means that the end of its run has begun, and has yet to reach it.
	barred bool
	// wrote means that it has set the lock's value.
	wrote bool
}

func (h holder) held() bool { return !h.releasing && !h.barred }

// lockState is one lock as its clients can know it. It has no queue, and no hold of which nobody
// was told: the journal's replay has those.
type lockState struct {
	holders  []holder // by token; never changed in place
	token    uint64   // the last one granted
	frozenBy history.ID
	revoked  bool
	value    history.Value
}

func (s lockState) apply(st step) (lockState, bool) {
	switch st.action {
	case freeze:
		s.frozenBy = st.subject.ID
	case thaw, thawFrozen:
		frozen := s.frozenBy != 0
		s.frozenBy = 0
		return s, frozen || st.action == thaw
	case expireFreeze:
		if s.frozenBy == st.subject.ID {
			s.frozenBy = 0
		}
	case isThawed:
		return s, s.frozenBy == 0
	case export, revoke:
		s.revoked = st.action == revoke
	case isExported, isRevoked:
		return s, s.revoked == (st.action == isRevoked)
	case hasValue:
		return s, s.value == st.value
	case hasLeader:
		return s, s.leader() == st.value
	case write, tryWrite:
		return s.write(st)
	case grant:
		claim := st.subject
		fits := len(s.holders) == 0 || room(claim.Mode, s.holders[0].claim.Mode, len(s.holders))
		if !fits || s.frozenBy != 0 || s.revoked || claim.Token <= s.token {
			return s, false
		}
		s.holders, s.token = append(slices.Clip(s.holders), holder{claim: claim}), claim.Token
	default:
		return s.applyToHold(st.action, st.subject)
	}
	return s, true
}

func (s lockState) leader() history.Value {
	if len(s.holders) != 1 || !s.holders[0].wrote || !s.holders[0].held() {
		return history.Value{}
	}
	return history.Value{Write: s.value.Write, Token: s.holders[0].claim.Token}
}

func (s lockState) write(st step) (lockState, bool) {
	if len(s.holders) != 1 || s.holders[0].claim != st.subject || !s.holders[0].held() || !alone(st.subject) {
		return s, st.action == tryWrite
	}
	s.holders, s.value = []holder{{claim: st.subject, wrote: true}}, st.value
	return s, true
}

func (s lockState) applyToHold(a action, claim *history.Op) (lockState, bool) {
	if s.token < claim.Token {
		// Whatever ends a run or an instance bars later grants, so the grant comes first.
		return s, false
	}
	i := slices.IndexFunc(s.holders, func(h holder) bool { return h.claim == claim })
	if i < 0 {
		return s, a != isHeld && a != isNotReleasing && a != freePresent && a != force
	}
	releasing := s.holders[i].releasing
	switch {
	case a == isAbsent:
		return s, false
	case a == isHeld, a == isNotHeld:
		return s, s.holders[i].held() == (a == isHeld)
	case a == isNotReleasing:
		return s, !releasing
	case a == bar:
		s.holders = slices.Clone(s.holders)
		s.holders[i].barred = true
	case !releasing && (a == force || a == tryForce):
		return s, a == tryForce
	case a == interrupt, a == lapse && !claim.FreeOnExpiry:
		s.holders = slices.Clone(s.holders)
		s.holders[i].releasing = true
	default:
		s.holders = slices.Delete(slices.Clone(s.holders), i, i+1)
	}
	return s, true
}

func (s lockState) equal(t lockState) bool {
	return s.token == t.token && s.frozenBy == t.frozenBy && s.revoked == t.revoked && s.value == t.value &&
		slices.Equal(s.holders, t.holders)
}

func (s lockState) String() string {
	text := fmt.Sprintf("last token %d", s.token)
	for _, h := range s.holders {
		if text += fmt.Sprintf(", #%d %v", h.claim.ID, h.claim.Mode); h.releasing {
			text += " releasing"
		} else if h.barred {
			text += " barred"
		}
	}
	if s.value.Write != 0 {
		text += fmt.Sprintf(", value #%d", s.value.Write)
	}
	if s.frozenBy != 0 {
		text += ", frozen"
	}
	if s.revoked {
		text += ", not exported"
	}
	return text
}

func (st step) String() string {
	if st.action == hasValue || st.action == hasLeader {
		return fmt.Sprintf("%s #%d, token %d", st.action, st.value.Write, st.value.Token)
	}
	if st.subject == nil {
		return string(st.action)
	}
	return fmt.Sprintf("#%d: %s", st.subject.ID, st.action)
}

//nolint:errcheck // Porcupine hands back only the states and steps that it was given.
func lockModel(l history.Lock) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return lockState{revoked: l == history.Gated} },
		Step: func(state, input, _ any) (bool, any) {
			next, ok := state.(lockState).apply(input.(step))
			if !ok {
				return false, nil
			}
			return true, next
		},
		Equal:                     func(a, b any) bool { return a.(lockState).equal(b.(lockState)) },
		DescribeOperation:         func(input, _ any) string { return input.(step).String() },
		DescribeState:             func(state any) string { return state.(lockState).String() },
		DescribeOperationMetadata: func(source any) string { return source.(*history.Op).String() },
	}
}
