package shm

import (
	"sync/atomic"
	"unsafe"
)

// Goroutines come and go in their thousands, so rings belong to the scheduler's processors. A goroutine writes its
// processor's own ring with plain stores, while it is pinned there. If there are too many processors, only the first
// few have one, and the rest share the others under a try-lock. There is always one to share, as GOMAXPROCS can grow.
const mostRings = 8

// A ring is held for nanoseconds, unless the kernel has stopped its holder, who is not waited for.
const mostTries = 256

type rings struct {
	all      [mostRings]*Ring // those that processors own, and then the shared ones
	count    uint
	ownCount uint
	mask     uint64 // a ring's bytes, less 1
}

func ringsWanted(processors uint) uint {
	return least(processors+1, mostRings)
}

func (r *rings) assign(processors uint) {
	r.ownCount = processors
	if processors >= r.count {
		r.ownCount = r.count / 2
	}
}

func least[T int | uint | uint64](a, b T) T {
	if a < b {
		return a
	}
	return b
}

// recordAt is where a record goes. One that starts near the end runs on into the slack.
func (r *rings) recordAt(ring *Ring, position uint64) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(ring), unsafe.Sizeof(*ring)+uintptr(position&r.mask))
}

// write is for the ring's one writer. It writes the record if that leaves spareBytes free.
func (r *rings) write(ring *Ring, spareBytes, first uint64, rest []uint64) bool {
	words := uint64(len(rest) + 1)
	head := ring.Head
	next := head + 8*words
	if int64(ring.Limit-next-spareBytes) < 0 {
		// Pairs with the daemon's release of the tail: it has finished copying what we may now overwrite.
		ring.Limit = ring.Tail.Load() + r.mask + 1
		if int64(ring.Limit-next-spareBytes) < 0 {
			return false
		}
	}
	record := r.recordAt(ring, head)
	*(*uint64)(record) = first | words<<8
	if body := unsafe.Slice((*uint64)(unsafe.Add(record, 8)), len(rest)); len(rest) > 16 {
		copy(body, rest)
	} else {
		for i, word := range rest { // which is faster than a call
			body[i] = word
		}
	}
	// Pairs with the daemon's acquire of the head: it never sees a record half written.
	release64(&ring.Head, next)
	return true
}

// lockShared returns a ring that is ours until we release its Busy, or nil.
func (r *rings) lockShared(processor uint) *Ring {
	index := r.ownCount + processor%(r.count-r.ownCount)
	for try := 0; try < mostTries; try++ {
		ring := r.all[index]
		// Pairs with the last writer's release of Busy: we go on from its head.
		if atomic.LoadUint32(&ring.Busy) == 0 && atomic.CompareAndSwapUint32(&ring.Busy, 0, 1) {
			return ring
		}
		if index++; index == r.count {
			index = r.ownCount
		}
	}
	return nil
}

// writeFrom is for a goroutine that is pinned, so that the scheduler never sets aside a ring's holder.
func (r *rings) writeFrom(processor uint, spareBytes, first uint64, rest ...uint64) (written bool, cause Tally) {
	if processor < r.ownCount {
		return r.write(r.all[processor], spareBytes, first, rest), DroppedRingFull
	}
	if r.count == 0 {
		return false, DroppedNoRing
	}
	ring := r.lockShared(processor)
	if ring == nil {
		return false, DroppedRingBusy
	}
	written = r.write(ring, spareBytes, first, rest)
	// Pairs with lockShared.
	release32(&ring.Busy, 0)
	return written, DroppedRingFull
}

func (r *rings) put(spareBytes, first uint64, rest ...uint64) (written bool, cause Tally) {
	written, cause = r.writeFrom(uint(procPin()), spareBytes, first, rest...)
	procUnpin()
	return written, cause
}

// Emit writes one record for an active segment, or counts it as dropped. first is its kind and argument.
func (s *Segment) Emit(first uint64, rest ...uint64) (written bool) {
	return s.EmitCalls(1, first, rest)
}

// EmitCalls is Emit for a record that stands for that many calls.
func (s *Segment) EmitCalls(calls uint32, first uint64, rest []uint64) (written bool) {
	written, cause := s.put(0, first, rest...)
	if !written {
		s.Count(cause, calls)
	}
	return written
}
