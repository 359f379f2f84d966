package limits

import (
	"strings"
	"time"
)

// ParseDuration reads a duration as users write it: 90s, 1h30m, or a bare number of seconds.
func ParseDuration(text string) (time.Duration, error) {
	if strings.Trim(text, "0123456789.+-") == "" {
		text += "s"
	}
	return time.ParseDuration(text)
}
