package infermeter

import (
	"fmt"
	"math"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"infermeter/internal/shm"
)

// A Meter records for one model, or for a program that serves none. Open one and keep it.
//
// A nil Meter is always off, which suits a host's tests.
type Meter struct {
	segment *shm.Segment // nil if it could not be made
	channel string
	problem atomic.Pointer[error]
	vectors sync.Map // by their definitions and label names
}

// Labels are keys and their values. An empty value is no label.
type Labels map[string]string

// Open starts recording for a model, whose name becomes its requests' label model_name. An empty name is none.
//
// It needs no daemon. A Meter that cannot work does nothing, and its Err says why. It takes its settings from
// INFERMETER_CHANNEL, INFERMETER_LEVEL, INFERMETER_LABELS, INFERMETER_RING_KB and INFERMETER_GROUP.
func Open(model string) *Meter {
	return OpenLabelled(model, nil)
}

// OpenLabelled is Open, with labels for all that the Meter records. They win over those of INFERMETER_LABELS.
func OpenLabelled(model string, labels Labels) *Meter {
	m := &Meter{}
	settings, err := shm.ReadSettings()
	if err == nil {
		m.report(settings.Ignored)
		m.channel = settings.Channel
		m.segment, err = shm.Create(&settings, model, labels.flatten())
	}
	m.report(err)
	return m
}

// Close turns the Meter off for good. Other goroutines may still be using it. Open requests count as abandoned.
//
// Without it, the daemon takes the end of the process for a death.
func (m *Meter) Close() {
	m.shared().Close()
}

// Err returns the latest thing that went wrong in opening or registering. If nothing has, it says whether the daemon
// refuses any live series, which that does when it has read it. It wraps a syscall.Errno, such as ENOSPC when /dev/shm
// has no room.
func (m *Meter) Err() error {
	if m == nil {
		return nil
	}
	if problem := m.problem.Load(); problem != nil {
		return *problem
	}
	if refusal := m.segment.Refusal(); refusal != nil {
		return fmt.Errorf("infermeter: %w", refusal)
	}
	return nil
}

// HasDaemon reports whether a daemon holds the Meter's channel now. Having none is no error: records wait for one
// while there is room. It makes system calls.
func (m *Meter) HasDaemon() bool {
	return m != nil && m.channel != "" && shm.HasDaemon(m.channel)
}

// Enabled reports whether to do work that only feeds metrics. An operator can change that at any time.
func (m *Meter) Enabled() bool {
	return m.shared().Active()
}

// Now returns the time. At level off it reads no clock, and returns 0.
func (m *Meter) Now() Time {
	return now(m.shared())
}

// Tokens counts generated tokens that belong to no request. Request.Output counts its own.
func (m *Meter) Tokens(count int) {
	m.shared().Tokens(toCount(count))
}

func (m *Meter) shared() *shm.Segment {
	if m == nil {
		return nil
	}
	return m.segment
}

func (m *Meter) report(err error) error {
	if err != nil {
		named := fmt.Errorf("infermeter: %w", err)
		m.problem.Store(&named)
		return named
	}
	return nil
}

func (l Labels) flatten() []string {
	keys := make([]string, 0, len(l))
	for key := range l {
		keys = append(keys, key)
	}
	sort.Strings(keys)
	flat := make([]string, 0, 2*len(l))
	for _, key := range keys {
		flat = append(flat, key, l[key])
	}
	return flat
}

func isCount(number int) bool {
	return number >= 0 && number <= shm.MaxCount
}

// toCount keeps a number that makes no sense from wrapping round to one that does.
func toCount(number int) uint32 {
	if !isCount(number) {
		return math.MaxUint32
	}
	return uint32(number)
}

// A Time is a reading of CLOCK_MONOTONIC in nanoseconds, from Meter.Now. 0 was never reached, and gives no sample.
//
// For a time.Time t, it is meter.Now().Add(-time.Since(t)).
type Time uint64

// Add returns a time that much later, or earlier. It stops at 0.
func (t Time) Add(d time.Duration) Time {
	if d < 0 && Time(-d) > t {
		return 0
	}
	return t + Time(d)
}

// Sub returns how long after the earlier time it is.
func (t Time) Sub(earlier Time) time.Duration {
	return time.Duration(t - earlier)
}

func now(s *shm.Segment) Time {
	if !s.Active() {
		return 0
	}
	return Time(shm.Now())
}
