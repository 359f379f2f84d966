// Package e2e tests the product from outside: real varroad and varroactl processes on loopback,
// the public client, and plain gRPC. It has no code but its tests.
package e2e
