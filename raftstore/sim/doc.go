// Package sim runs clusters of real raftstore nodes in one process, on disks, connections and a clock that exist only
// in memory. A seed chooses the faults, any of which may strike at a single write or message.
//
// It is all test code, because testing/synctest needs a test. docs/internals/simulator.md says how to use it.
package sim
