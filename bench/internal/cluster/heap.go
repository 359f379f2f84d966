package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// heapMetric is all that the heap has ever taken from the system, whether in use, garbage, idle or
// given back. It does not fall with the heap, so no peak between two readings escapes it.
const heapMetric = "go_memstats_heap_sys_bytes"

// PeakHeap returns the largest that any node's heap has been since its start, in MiB.
func (r *Recorder) PeakHeap(ctx context.Context) (peak float64, err error) {
	for _, n := range r.nodes {
		bytes, err := n.metric(ctx, heapMetric)
		if err != nil {
			return 0, fmt.Errorf("read %s of %s: %w", heapMetric, n.Name, err)
		}
		peak = max(peak, bytes/(1<<20))
	}
	return peak, nil
}

func (n *Node) metric(ctx context.Context, name string) (value float64, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.address(3)+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	_, rest, found := strings.Cut(string(page), "\n"+name+" ")
	if !found {
		return 0, fmt.Errorf("it is not in the answer (%s)", response.Status)
	}
	_, err = fmt.Sscan(rest, &value)
	return value, err
}
