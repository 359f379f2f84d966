package main

import (
	"slices"
	"testing"
)

func TestOf(t *testing.T) {
	for _, c := range []struct {
		values           []float64
		median, min, max float64
	}{{[]float64{7}, 7, 7, 7}, {[]float64{9, 1, 2}, 2, 1, 9}, {[]float64{8, 1, 4, 2}, 3, 1, 8}} {
		order := slices.Clone(c.values)
		if got := spreadOf(c.values); got.Median != c.median || got.Min != c.min || got.Max != c.max || !slices.Equal(got.Rounds, order) {
			t.Errorf("spreadOf(%v) = %+v", order, got)
		}
	}
}

func TestRatioPairsTheRounds(t *testing.T) {
	// The ratio of the medians would be 3.
	if got := ratioOf([]float64{20, 60, 80}, []float64{10, 40, 20}).times(); got != "2.00× (1.50–4.00)" {
		t.Errorf("got %s", got)
	}
}

func TestGrowth(t *testing.T) {
	for name, c := range map[string]struct {
		samples []float64
		want    float64
	}{
		"a sawtooth after filling up": {[]float64{1, 2, 3, 8, 4, 6, 4, 8, 5}, 1},
		"a leak":                      {[]float64{1, 2, 3, 4, 5, 6, 7, 8, 9}, 1.5},
		"a leak after an early peak":  {[]float64{99, 1, 1, 2, 3, 4}, 2},
		"not three equal parts":       {[]float64{9, 9, 2, 1}, 0.5},
	} {
		if got := growthOf(c.samples); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestFigure(t *testing.T) {
	for value, want := range map[float64]string{0: "0.00", 1.234: "1.23", 9.999: "10.0", 99.99: "100", 999.5: "1,000", 1002003.4: "1,002,003"} {
		if got := figure(value); got != want {
			t.Errorf("figure(%v) = %s, want %s", value, got, want)
		}
	}
}
