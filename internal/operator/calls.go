package operator

import (
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/varroa-fleet/recorder/internal/limits"
)

// each calls do for every item, a few at a time, and returns the results in the items' order.
func each[T any](items []T, do func(T) error) []error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(writers)
	for i, item := range items {
		group.Go(func() error { errs[i] = do(item); return nil })
	}
	_ = group.Wait() // the results are in errs
	return errs
}

// batches splits items into runs that are well within the limits of one call.
func batches[T any](items []T, size func(T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for len(items) > 0 {
			n := 0
			for total := 0; n < min(len(items), limits.Page) && total < limits.Apply/2; n++ {
				total += size(items[n])
			}
			if !yield(items[:n]) {
				return
			}
			items = items[n:]
		}
	}
}
