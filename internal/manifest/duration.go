package manifest

import (
	"reflect"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/varroa-fleet/recorder/internal/limits"
)

// duration is a number of milliseconds, which a manifest writes with a unit. 0 stands for an absent field.
type duration uint64

func (d duration) MarshalText() ([]byte, error) {
	return []byte(limits.FormatDuration(time.Duration(d) * time.Millisecond)), nil
}

func decodeDuration(n *yaml.Node, v reflect.Value) *parseError {
	// Unlike a flag, it takes no bare number: the timeout step of Jenkins would mean minutes by one.
	hasUnit := strings.Trim(n.Value, "0123456789.+-") != ""
	d, err := limits.ParseDuration(n.Value)
	if n.Kind != yaml.ScalarNode || !hasUnit || err != nil {
		return mismatch(n, "a duration with a unit, such as 90s, 30m, 1h30m or 7d")
	}
	if d <= 0 || d%time.Millisecond != 0 {
		return errorAt(n.Line, "%s is not a whole number of milliseconds above 0; for no limit, remove the field", clip(n.Value))
	}
	v.SetUint(uint64(d.Milliseconds()))
	return nil
}
