//go:build amd64 || arm64

package shm

import (
	"syscall"
	"unsafe"
)

const (
	clockRealtimeCoarse  = 5
	clockMonotonicCoarse = 6
)

func readClock(clock uintptr) uint64 {
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clock, uintptr(unsafe.Pointer(&now)), 0)
	return uint64(now.Nano())
}

// ClockID tells this monotonic clock from another host's or time namespace's, by when it started on the wall clock.
// The coarse clocks move together at each tick, so their difference is exact. Go can read them only by system calls.
func ClockID() uint32 {
	var startedNs uint64
	for attempt := 0; attempt < 4; attempt++ {
		monotonicNs := readClock(clockMonotonicCoarse)
		startedNs = readClock(clockRealtimeCoarse) - monotonicNs
		if readClock(clockMonotonicCoarse) == monotonicNs {
			break
		}
	}
	return uint32(hash((*[8]byte)(unsafe.Pointer(&startedNs))[:]) >> 33)
}
