package limits

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseDuration reads a duration as users write it: 90s, 1h30m, 7d, 1d12h, or a bare number of seconds.
// A day is 24 hours.
func ParseDuration(text string) (time.Duration, error) {
	if strings.Trim(text, "0123456789.+-") == "" {
		text += "s"
	}
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays || strings.Trim(days, "0123456789.") != "" || strings.ContainsAny(rest, "+-") {
		return time.ParseDuration(text)
	}
	asHours, daysErr := time.ParseDuration(days + "h")
	extra, restErr := time.ParseDuration("0s" + rest)
	if cmp.Or(daysErr, restErr) != nil || asHours > (math.MaxInt64-extra)/24 {
		return 0, errors.New("invalid duration " + strconv.Quote(text))
	}
	return 24*asHours + extra, nil
}

// FormatDuration is the reverse of ParseDuration, with no part that is zero at its end: 30m, 36h, 7d.
func FormatDuration(d time.Duration) string {
	if d > 0 && d%day == 0 {
		return strconv.FormatInt(int64(d/day), 10) + "d"
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
