package node

import (
	"net/http"

	"github.com/varroa-fleet/recorder/internal/web"
)

// mountWeb adds the REST API and the dashboard, and returns what closes them.
func (n *node) mountWeb(mux *http.ServeMux, cfg Config) (stop func(), err error) {
	c, err := n.loopback()
	if err != nil {
		return nil, err
	}
	mux.Handle("/", web.New(web.Config{Client: c, Auth: n.auth, OIDC: cfg.OIDC, Hosts: append([]string{cfg.Advertise, cfg.HTTPListen}, cfg.HTTPHosts...)}))
	return func() { _ = c.Close() }, nil
}
