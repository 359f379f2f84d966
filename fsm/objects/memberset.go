package objects

import (
	"iter"
	"math/bits"

	"github.com/varroa-fleet/recorder/internal/limits"
)

// MemberSet is some members of one pool, by their numbers. It is a value, so working with it allocates nothing.
type MemberSet [(limits.PoolMembers + 63) / 64]uint64

// Put adds a member, or takes it out.
func (s *MemberSet) Put(member int, in bool) {
	if in {
		s[member/64] |= 1 << (member % 64)
	} else {
		s[member/64] &^= 1 << (member % 64)
	}
}

// Has reports whether a member is in the set.
func (s *MemberSet) Has(member int) bool { return s[member/64]>>(member%64)&1 != 0 }

// Add adds the members of another set.
func (s *MemberSet) Add(other *MemberSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

// Remove takes out the members of another set.
func (s *MemberSet) Remove(other *MemberSet) {
	for i := range s {
		s[i] &^= other[i]
	}
}

// And returns the members that are in both sets.
func (s *MemberSet) And(other *MemberSet) *MemberSet {
	both := *s
	for i := range both {
		both[i] &= other[i]
	}
	return &both
}

// Meets reports whether some member is in both sets.
func (s *MemberSet) Meets(other *MemberSet) bool {
	for i := range s {
		if s[i]&other[i] != 0 {
			return true
		}
	}
	return false
}

// Empty reports whether the set has no member.
func (s *MemberSet) Empty() bool { return *s == MemberSet{} }

// Len counts the members.
func (s *MemberSet) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// All yields the members in order.
func (s *MemberSet) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
