package shm

import _ "unsafe" // for go:linkname

// The runtime keeps these three for outside callers: see go.dev/issue/67401.

// procPin returns the number of the scheduler's processor that runs this goroutine. Until procUnpin, no other
// goroutine runs there, and this one must not block.
//
//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

//go:linkname nanotime runtime.nanotime
func nanotime() int64

// Now reads CLOCK_MONOTONIC, which package time shows only as differences.
func Now() uint64 {
	return uint64(nanotime())
}
