package limits

// Bounds of what one tenant stores.
const (
	// TenantStorage is the default share of bytes, and MinTenantStorage the least.
	TenantStorage    = 1 << 30
	MinTenantStorage = 1 << 20
	// RunFloor is how long an ended run is safe from being deleted to make room. Those who wait for it, and
	// the retries of its calls, must still find it.
	RunFloor = BuildWait
	// WrittenValues is how many bytes of the values that one tenant last wrote are kept for watches.
	WrittenValues = 4 << 20
)
