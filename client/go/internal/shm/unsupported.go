//go:build !linux || !(amd64 || arm64)

package shm

// Elsewhere a program builds and runs, and records nothing.

import (
	"fmt"
	"syscall"
)

// Create never makes a segment, so none of a segment's methods is reached.
func Create(*Settings, string, []string) (*Segment, error) {
	return nil, fmt.Errorf("it records only on Linux, on amd64 or arm64: %w", syscall.ENOSYS)
}

// HasDaemon is false.
func HasDaemon(string) bool {
	return false
}

// ClockID is 0.
func ClockID() uint32 {
	return 0
}

func groupOf(string) uint32 {
	return noGroup
}

func (s *Segment) growDictionary(uint32) bool {
	return false
}

func (s *Segment) detach() {}
