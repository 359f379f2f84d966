// Package version names the running build.
package version

import "runtime/debug"

// stamped is set by the Makefile, through the linker.
var stamped string

// String returns the release or commit that this program was built from.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
