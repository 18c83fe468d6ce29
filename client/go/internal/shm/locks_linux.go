//go:build amd64 || arm64

package shm

// Kernel locks: how each side knows that the other is alive.

import (
	"hash/fnv"
	"os"
	"syscall"
)

const (
	ofdGetLock = 36
	ofdSetLock = 37
)

func hash(bytes []byte) uint64 {
	sum := fnv.New64a()
	sum.Write(bytes)
	return sum.Sum64()
}

// tryLock changes the lock on a segment's first byte, and never waits.
func tryLock(file int, kind int16) bool {
	return syscall.FcntlFlock(uintptr(file), ofdSetLock, &syscall.Flock_t{Type: kind, Len: 1}) == nil
}

// isServed reports whether a daemon holds the channel's byte of the directory. In doubt one does, so that nothing
// is discarded.
func isServed(directory *os.File, channel string) bool {
	lock := syscall.Flock_t{Type: syscall.F_WRLCK, Start: int64(hash([]byte(channel)) >> 2), Len: 1}
	return syscall.FcntlFlock(directory.Fd(), ofdGetLock, &lock) != nil || lock.Type != syscall.F_UNLCK
}

// HasDaemon reports whether a daemon holds the channel now.
func HasDaemon(channel string) bool {
	directory, err := os.Open(directoryPath)
	if err != nil {
		return false
	}
	defer directory.Close()
	return isServed(directory, channel)
}
