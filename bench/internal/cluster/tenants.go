package cluster

import "github.com/varroa-fleet/recorder/client"

// WithTenant lends a client of another tenant than that of the load.
func (r *Recorder) WithTenant(tenant string, use func(*client.Client) error) error {
	return r.As(tenant, use)
}
