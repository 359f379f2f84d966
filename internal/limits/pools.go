package limits

import "time"

// Bounds of one Team's pools and policies.
const (
	Pools    = 100
	Policies = 100
	// PoolMembers bounds one pool, and TeamMembers all of a Team's together.
	PoolMembers = 1000
	TeamMembers = 5000
	// MemberBytes bounds one member, with its labels, properties and description.
	MemberBytes = 4 << 10
	// MemberGlobs bounds a Team's members times the bytes of the lock globs with wildcards in its exports and
	// policies. That is the work of matching them all, which each change of the Team takes.
	MemberGlobs = 4 << 20
	// PolicySteps bounds the search for a lock that two policies contradict each other about. Most pairs of globs
	// take one step.
	PolicySteps = 2 << 20
	// ApplySteps bounds the checks of all the pools and policies of one apply, where a few bytes can stand for
	// thousands of members.
	ApplySteps = 32 << 20
)

// Bounds of what callers ask for.
const (
	// Selector bounds the bytes of a pool's selector, and Requirements its parts.
	Selector     = 512
	Requirements = 8
	// ScopedMembers is how many members a user whose scope has only some locks waits for.
	ScopedMembers = 64
	// Reservation bounds a reservation, and LongestHold a maxHold or a warnAfter.
	Reservation = 30 * 24 * time.Hour
	LongestHold = 365 * 24 * time.Hour
	// Guests bounds a person's waits for a lock that this person has reserved.
	Guests = 100
	// Patterns bounds one owner's freezes by pattern, and Pattern the bytes of each.
	Patterns = 32
	Pattern  = 128
)
