// Package secure tests, on real processes, who a cluster with TLS takes its callers for.
package secure
