//go:build amd64 || arm64

package shm

// Taking pages of /dev/shm. The host needs it too, and dies of SIGBUS when it is full, so a share stays free.

import (
	"syscall"
	"unsafe"
)

// Each is the divisor of the share that stays free. 1 GiB is always enough.
const (
	leaveQuarter   = 4
	leaveSixteenth = 16
)

// A grain is a whole number of pages on every supported machine.
const grain = 64 << 10

const madvPopulateWrite = 23

func roundUp(bytes uint32) uint32 {
	return (bytes + grain - 1) / grain * grain
}

// hasRoom reports whether that many bytes more can be taken, and still leave the share free.
func hasRoom(bytes, share uint64) bool {
	var shm syscall.Statfs_t
	if syscall.Statfs(directoryPath, &shm) != nil || shm.Blocks == 0 {
		return true // it has no limit that we can learn
	}
	toLeave := least(shm.Blocks*uint64(shm.Frsize)/share, 1<<30)
	return shm.Bavail*uint64(shm.Frsize) >= toLeave+bytes
}

// chooseRingBytes sizes rings so that 16 would fit. So each producer leaves room for those after it.
func chooseRingBytes(wanted uint32) uint32 {
	for wanted > MinRingBytes && !hasRoom(16*uint64(wanted), leaveQuarter) {
		wanted /= 2
	}
	return wanted
}

// populate backs addresses with pages, so that touching them cannot raise SIGBUS.
func populate(part []byte) bool {
	if syscall.Mprotect(part, syscall.PROT_READ|syscall.PROT_WRITE) != nil {
		return false
	}
	err := syscall.Madvise(part, madvPopulateWrite)
	return err == nil || (err == syscall.EINVAL && touchFromKernel(part))
}

// touchFromKernel is for Linux before 5.14. The kernel gets EFAULT where we would get SIGBUS. This call reads its
// argument first, and only then refuses the operation -1.
func touchFromKernel(part []byte) bool {
	for at := 0; at < len(part); at += 4096 {
		_, _, err := syscall.Syscall6(syscall.SYS_RT_SIGPROCMASK, ^uintptr(0), uintptr(unsafe.Pointer(&part[at])), 0, 8, 0, 0)
		if err != syscall.EINVAL {
			return false
		}
	}
	return true
}

// reserve takes all of a part of the segment, or none of it. Other processes may be at it too, so it looks again
// after each grain.
func reserve(part []byte, share uint64) bool {
	taken := 0
	for hasRoom(uint64(len(part)-taken), share) {
		if taken == len(part) {
			return true
		}
		step := part[taken:least(taken+grain, len(part))]
		taken += len(step)
		if !populate(step) {
			break
		}
	}
	syscall.Madvise(part[:taken], syscall.MADV_REMOVE)
	return false
}
