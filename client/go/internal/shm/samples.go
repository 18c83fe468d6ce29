package shm

import (
	"math"
	"time"
	"unsafe"
)

// Sample records an amount for a counter, or a value for a histogram. first is the series and the kind.
//
//go:nosplit
func (s *Segment) Sample(first, bits uint64) {
	if !s.Active() {
		return
	}
	processor := uint(procPin())
	// All that most calls run: rings.write, for a ring of our own that is known to have room.
	if processor < s.ownCount {
		ring := s.all[processor%mostRings]
		if head := ring.Head; int64(ring.Limit-head) >= 16 {
			record := (*[2]uint64)(s.recordAt(ring, head))
			record[0] = first | 2<<8
			record[1] = bits
			release64(&ring.Head, head+16)
			procUnpin()
			return
		}
	}
	s.finishSample(processor, first, bits)
}

// finishSample unpins the goroutine. A counter's amount is never lost to a full ring.
func (s *Segment) finishSample(processor uint, first, bits uint64) {
	written, cause := s.writeFrom(processor, 0, first, bits)
	procUnpin()
	switch {
	case written:
	case uint8(first) == KindAdd:
		s.spill(Ref(first), math.Float64frombits(bits))
	default:
		s.Count(cause, 1)
	}
}

// Samples records values for a histogram, in as few records as hold them.
func (s *Segment) Samples(series Ref, values []float64) {
	for len(values) > 0 && s.Active() {
		count := least(len(values), MaxRecordWords-1)
		s.EmitCalls(uint32(count), uint64(series)|KindObserveAll, unsafe.Slice((*uint64)(unsafe.Pointer(&values[0])), count))
		values = values[count:]
	}
}

// Tokens counts generated tokens that are in no request's record. They are never lost to a full ring.
func (s *Segment) Tokens(count uint32) {
	if !s.Active() {
		return
	}
	if written, _ := s.put(0, Argument(count)|KindTokens); written {
		return
	}
	if count > MaxCount {
		s.Count(InvalidValue, 1)
		return
	}
	s.Count(SpillGeneratedTokens, count)
	s.Count(Spilled, 1)
}

// The most text that an exemplar's 128 characters make: each takes four bytes, and is a name with an empty value.
const exemplarTextBytes = 128 * (4 + 2)

// Exemplar follows a sample. It is written only into the first quarter of a ring, so that it takes no sample's room.
func (s *Segment) Exemplar(series Ref, value float64, labels map[string]string) {
	var words [2 + exemplarTextBytes/8]uint64
	text := (*[exemplarTextBytes]byte)(unsafe.Pointer(&words[2]))[:0]
	for key, value := range labels {
		var keyFits, valueFits bool
		text, keyFits = AppendText(text, key, exemplarTextBytes-len(text))
		text, valueFits = AppendText(text, value, exemplarTextBytes-len(text))
		if key == "" || !keyFits || !valueFits {
			s.Count(ExemplarsRefused, 1)
			return
		}
	}
	words[0] = math.Float64bits(value)
	words[1] = uint64(time.Now().UnixNano())
	if written, _ := s.put((s.mask+1)/4*3, uint64(series)|KindExemplar, words[:2+(len(text)+7)/8]...); !written {
		s.Count(ExemplarsDropped, 1)
	}
}
