package shm

import "unsafe"

// A Segment is one producer's shared memory. Any goroutine may use it, even while another closes it.
type Segment struct {
	header *Header
	id     uint64
	rings
	memory     []byte // the whole mapping, most of which may not be touched
	dictionary dictionary
}

// ID is the random part of its name.
func (s *Segment) ID() uint64 {
	return s.id
}

// Active reports whether it is recording. Nil is always off, and so are the zeros that a close leaves.
func (s *Segment) Active() bool {
	return s != nil && s.header.Level.Load() != 0
}

// IsOpen reports whether it has yet to be closed.
func (s *Segment) IsOpen() bool {
	return s != nil && s.header.Signature.Load() != 0
}

// Count raises a tally, and returns its new value. The daemon acquires it, and then sees all that we wrote before.
func (s *Segment) Count(which Tally, amount uint32) uint64 {
	return s.header.Tally[which].Add(uint64(amount))
}

func (s *Segment) at(offset uintptr) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(s.header), offset)
}

func (s *Segment) entry(block uint32) *Entry {
	return (*Entry)(s.at(uintptr(block) * BlockBytes))
}
