// Package wallclock is the one place where a node reads the time of day. That time dates rows
// and seeds the fencing counter; leases never depend on it.
package wallclock

import "time"

// Now returns the time of day, with no monotonic reading.
func Now() time.Time { return time.Now().Round(0) }
