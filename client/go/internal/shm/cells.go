package shm

import (
	"math"
	"sync/atomic"
)

// No record names a gauge, so the low bits of its reference are free to say how it is written.
const (
	gaugeIsTimed  Ref = 1 // its mode is "last written"
	gaugeIsPinned Ref = 2 // see mostGaugesNotReused
)

// IsLive reports whether the series has yet to be removed, and its segment closed.
func (s *Segment) IsLive(series Ref) bool {
	return s.entry(series.block()).Tag.Load() == series.tag(StateLive)
}

// pin returns the cell of a series, which stays that series' until unpin; or nil, counted, if it was removed.
func (s *Segment) pin(series Ref) *Entry {
	cell := s.entry(series.block())
	// Pairs with the look at the pins before a room is used again: that sees our pin, or we see the removal.
	cell.Pins.Add(1)
	if cell.Tag.Load() == series.tag(StateLive) {
		return cell
	}
	unpin(cell)
	s.Count(InvalidHandle, 1)
	return nil
}

func unpin(cell *Entry) {
	cell.Pins.Add(math.MaxUint32)
}

// addFloat is lock-free: a retry means that another addition went through.
func addFloat(word *uint64, amount float64) {
	for {
		seen := atomic.LoadUint64(word)
		if atomic.CompareAndSwapUint64(word, seen, math.Float64bits(math.Float64frombits(seen)+amount)) {
			return
		}
	}
}

// spill puts in a counter's cell what found no room in a ring. The daemon looks there when Spilled has risen.
func (s *Segment) spill(counter Ref, amount float64) {
	cell := s.pin(counter)
	if cell == nil {
		return
	}
	outcome := InvalidValue
	if amount >= 0 && amount <= math.MaxFloat64 {
		addFloat(&cell.Value, amount)
		outcome = Spilled
	}
	unpin(cell)
	s.Count(outcome, 1)
}

// SetGauge is WriteGauge, with a short way for a gauge that needs neither the clock nor a pin.
func (s *Segment) SetGauge(gauge Ref, value float64) {
	if !s.Active() || gauge&(gaugeIsTimed|gaugeIsPinned) != 0 || !s.IsLive(gauge) {
		s.WriteGauge(gauge, value, false)
		return
	}
	cell := s.entry(gauge.block())
	release64(&cell.Value, math.Float64bits(value))
	release64(&cell.Stamp, atomic.LoadUint64(&cell.Stamp)+1)
}

// WriteGauge sets this producer's value, or moves it if relative. It moves at level off too, or a gauge that is
// raised and lowered would be wrong for ever after.
func (s *Segment) WriteGauge(gauge Ref, value float64, relative bool) {
	if !s.Active() && !(relative && s.IsOpen()) {
		return
	}
	cell := s.entry(gauge.block())
	if gauge&gaugeIsPinned != 0 {
		if s.pin(gauge) == nil {
			return
		}
	} else if !s.IsLive(gauge) {
		s.Count(InvalidHandle, 1)
		return
	}
	if relative {
		addFloat(&cell.Value, value)
	} else {
		release64(&cell.Value, math.Float64bits(value))
	}
	stamp := atomic.LoadUint64(&cell.Stamp) + 1
	if gauge&gaugeIsTimed != 0 {
		stamp = Now()
	}
	// Pairs with the daemon's acquire: the value that it then reads is at least this new.
	release64(&cell.Stamp, stamp)
	if gauge&gaugeIsPinned != 0 {
		unpin(cell)
	}
}
