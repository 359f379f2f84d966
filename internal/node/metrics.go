package node

import (
	"context"
	"net/http"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// nodeMetrics is made before the store opens, so that it misses nothing.
type nodeMetrics struct{}

func newMetrics(Config) *nodeMetrics { return &nodeMetrics{} }

// refused counts a refusal that this node has sent.
func (m *nodeMetrics) refused(pb.Code) {}

// mount adds /metrics.
func (m *nodeMetrics) mount(*http.ServeMux, *node) {}

// run gathers what must be followed rather than asked for, until ctx ends.
func (m *nodeMetrics) run(context.Context, *node) {}
