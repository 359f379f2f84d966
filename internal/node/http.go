package node

import (
	"io"
	"net/http"
	"net/http/pprof"
)

func (n *node) routes(profiles bool) *http.ServeMux {
	mux := http.NewServeMux()
	// Liveness never depends on the quorum: restarting a healthy node cannot bring one back.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !n.store.Status().Ready {
			http.Error(w, "this node has no vote, no leader, or has not caught up", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	if profiles {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	return mux
}
