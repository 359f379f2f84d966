// Package stats is the arithmetic of the reports. It touches nothing.
package stats

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Spread sums up one figure over the rounds.
type Spread struct {
	Median float64   `json:"median"`
	Min    float64   `json:"min"`
	Max    float64   `json:"max"`
	Rounds []float64 `json:"rounds"`
}

// Of sums up one or more values.
func Of(values []float64) Spread {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return Spread{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1], Rounds: values}
}

// Ratio divides round by round, which cancels the drift of a machine. A ratio of medians would not.
func Ratio(above, below []float64) Spread {
	ratios := make([]float64, len(above))
	for i := range ratios {
		ratios[i] = above[i] / below[i]
	}
	return Of(ratios)
}

// Times writes a spread of ratios.
func (s Spread) Times() string { return fmt.Sprintf("%.2f× (%.2f–%.2f)", s.Median, s.Min, s.Max) }

// Growth returns the peak of the last third of three or more samples over that of the middle
// third. Peaks, because memory and logs rise and fall in a sawtooth; and the first third is for
// filling up.
func Growth(samples []float64) float64 {
	n, third := len(samples), len(samples)/3
	return slices.Max(samples[n-third:]) / slices.Max(samples[n-2*third:n-third])
}

// Figure writes a value of 0 or more with three digits, or all its whole digits if it has more.
func Figure(value float64) string {
	switch {
	case value < 9.995:
		return strconv.FormatFloat(value, 'f', 2, 64)
	case value < 99.95:
		return strconv.FormatFloat(value, 'f', 1, 64)
	}
	return Count(int(math.Round(value)))
}

// Count writes a number of 0 or more with commas.
func Count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}
