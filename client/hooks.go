package client

import "github.com/varroa-fleet/recorder/client/internal/hook"

// testHooks gives the embedded field an unexported name.
type testHooks = hook.Carrier

// reportHold tells clienttest of a new lock, if the client is one of its own.
func (c *Client) reportHold(l *Lock) {
	if report := hook.Of(&c.testHooks).OnHold; report != nil {
		report(hook.Hold{Token: l.Token(), Context: l.ctx, Lose: func(why string) { l.stop(l.lost(why)) }})
	}
}
