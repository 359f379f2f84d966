package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// spread sums up one figure over the rounds.
type spread struct {
	Median float64   `json:"median"`
	Min    float64   `json:"min"`
	Max    float64   `json:"max"`
	Rounds []float64 `json:"rounds"`
}

// spreadOf sums up one or more values.
func spreadOf(values []float64) spread {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return spread{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1], Rounds: values}
}

// ratioOf divides round by round, which cancels the drift of a machine. A ratio of medians would not.
func ratioOf(above, below []float64) spread {
	ratios := make([]float64, len(above))
	for i := range ratios {
		ratios[i] = above[i] / below[i]
	}
	return spreadOf(ratios)
}

// times writes a spread of ratios.
func (s spread) times() string { return fmt.Sprintf("%.2f× (%.2f–%.2f)", s.Median, s.Min, s.Max) }

// growthOf returns the peak of the last third of three or more samples over that of the middle
// third. Peaks, because memory and logs rise and fall in a sawtooth; and the first third is for
// filling up.
func growthOf(samples []float64) float64 {
	n, third := len(samples), len(samples)/3
	return slices.Max(samples[n-third:]) / slices.Max(samples[n-2*third:n-third])
}

// figure writes a value of 0 or more with three digits, or all its whole digits if it has more.
func figure(value float64) string {
	switch {
	case value < 9.995:
		return strconv.FormatFloat(value, 'f', 2, 64)
	case value < 99.95:
		return strconv.FormatFloat(value, 'f', 1, 64)
	}
	return commas(int(math.Round(value)))
}

// commas writes a number of 0 or more with commas.
func commas[N int | uint64](n N) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", commas(n/1000), n%1000)
}
