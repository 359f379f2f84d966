// Package hook lets clienttest reach into a client, without adding to the client's public API.
//
// A real holder hears of a loss only at its next renew, which a test should not have to wait for.
package hook

import "context"

// Hold is a lock that an acquire is about to return.
type Hold struct {
	Token uint64
	// Context is the lock's.
	Context context.Context
	// Lose ends that context with a cause that matches client.ErrLockLost.
	Lose func(why string)
}

// Hooks are set before a client's first call.
type Hooks struct {
	// OnHold is called on the acquiring goroutine.
	OnHold func(Hold)
}

// Carrier is embedded in a client. It has no exported field or method, so it adds none to the client.
type Carrier struct{ hooks Hooks }

func (c *Carrier) carried() *Hooks { return &c.hooks }

// Of returns the hooks of a client.
func Of(client interface{ carried() *Hooks }) *Hooks { return client.carried() }
