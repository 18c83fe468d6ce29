package infermeter

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"infermeter/internal/shm"
)

// A Vec is a family of series that differ in the values of some labels. Each is registered at its first use.
type Vec[Series Counter | Gauge | Histogram] struct {
	meter      *Meter
	definition shm.Definition
	names      []string
	misfit     error      // for labels that do not fit the names
	lock       sync.Mutex // for changing the children
	children   children
	fullUntil  atomic.Uint64 // see noRoomFor
}

// After a refusal for lack of room, a vector refuses new series for this long without asking. Otherwise every
// goroutine with such labels would queue for its lock, and make a system call.
const noRoomFor = 10 * time.Millisecond

// The vectors, under client_golang's names.
type (
	CounterVec   = Vec[Counter]
	GaugeVec     = Vec[Gauge]
	HistogramVec = Vec[Histogram]
	SummaryVec   = Vec[Summary]
)

// newVec gives the same arguments the same vector, or one could not delete what another had made.
func newVec[Series Counter | Gauge | Histogram](m *Meter, definition shm.Definition, names []string) *Vec[Series] {
	v := &Vec[Series]{meter: m, definition: definition, names: append([]string(nil), names...)}
	v.misfit = fmt.Errorf("infermeter: %.100q takes a value for each of %q: %w", definition.Name, names, syscall.EINVAL)
	v.children.start()
	if m == nil {
		return v
	}
	first, _ := m.vectors.LoadOrStore(fmt.Sprintf("%#v %q", definition, names), v)
	return first.(*Vec[Series])
}

// NewCounterVec makes a vector of counters, which lasts as long as the Meter. The same arguments give the same one.
func (m *Meter) NewCounterVec(opts CounterOpts, labelNames []string) *CounterVec {
	return newVec[Counter](m, define(shm.TypeCounter, opts), labelNames)
}

// NewGaugeVec makes a vector of gauges.
func (m *Meter) NewGaugeVec(opts GaugeOpts, labelNames []string) *GaugeVec {
	return newVec[Gauge](m, opts.define(), labelNames)
}

// NewHistogramVec makes a vector of histograms.
func (m *Meter) NewHistogramVec(opts HistogramOpts, labelNames []string) *HistogramVec {
	return newVec[Histogram](m, opts.define(), labelNames)
}

// NewSummaryVec makes a vector of summaries.
func (m *Meter) NewSummaryVec(opts SummaryOpts, labelNames []string) *SummaryVec {
	return newVec[Summary](m, define(shm.TypeSummary, CounterOpts(opts)), labelNames)
}

// WithLabelValues returns the series with those values, in the order of the label names. If they do not fit the
// names, or the series is refused, it returns one that does nothing, and Meter.Err says why.
func (v *Vec[Series]) WithLabelValues(values ...string) Series {
	found, _ := v.GetMetricWithLabelValues(values...)
	return found
}

// With is WithLabelValues, by name.
func (v *Vec[Series]) With(labels Labels) Series {
	found, _ := v.GetMetricWith(labels)
	return found
}

// GetMetricWithLabelValues is WithLabelValues, and also returns the error.
func (v *Vec[Series]) GetMetricWithLabelValues(values ...string) (Series, error) {
	if !v.isOpen() {
		return Series{}, nil
	}
	if len(values) != len(v.names) {
		return Series{}, v.refuseLabels()
	}
	if found, _ := v.children.find(values); found != nil && found.isLive() {
		return Series(found.series), nil
	}
	added, err := v.add(values)
	return Series(added), err
}

// GetMetricWith is With, and also returns the error.
func (v *Vec[Series]) GetMetricWith(labels Labels) (Series, error) {
	if !v.isOpen() {
		return Series{}, nil
	}
	var room [16]string
	values, fit := v.inOrder(labels, room[:0])
	if !fit {
		return Series{}, v.refuseLabels()
	}
	return v.GetMetricWithLabelValues(values...)
}

// DeleteLabelValues removes the series with those values, and reports whether there was one. A Series that was
// kept from before records nothing, and the same values start a new one.
func (v *Vec[Series]) DeleteLabelValues(values ...string) bool {
	if !v.isOpen() || len(values) != len(v.names) {
		return false
	}
	v.lock.Lock()
	defer v.lock.Unlock()
	found, from := v.children.find(values)
	return found != nil && v.children.remove(found, from)
}

// Delete is DeleteLabelValues, by name.
func (v *Vec[Series]) Delete(labels Labels) bool {
	if !v.isOpen() {
		return false
	}
	values, fit := v.inOrder(labels, nil)
	return fit && v.DeleteLabelValues(values...)
}

// DeletePartialMatch removes each series that has all these labels, and returns how many there were.
func (v *Vec[Series]) DeletePartialMatch(labels Labels) int {
	if !v.isOpen() {
		return 0
	}
	v.lock.Lock()
	defer v.lock.Unlock()
	return v.children.removeWhere(func(each *child) bool {
		matched := 0
		for i, name := range v.names {
			if wanted, isGiven := labels[name]; isGiven && wanted == each.values[i] {
				matched++
			}
		}
		return matched == len(labels)
	})
}

// Reset removes every series.
func (v *Vec[Series]) Reset() {
	v.DeletePartialMatch(nil)
}

func (v *Vec[Series]) isOpen() bool {
	return v != nil && v.meter.shared().IsOpen()
}

// inOrder appends the labels' values, and reports whether their names are just the vector's.
func (v *Vec[Series]) inOrder(labels Labels, values []string) ([]string, bool) {
	for _, name := range v.names {
		value, isGiven := labels[name]
		if !isGiven {
			return nil, false
		}
		values = append(values, value)
	}
	return values, len(labels) == len(v.names)
}

func (v *Vec[Series]) refuseLabels() error {
	v.meter.segment.Count(shm.RefusedArgument, 1)
	v.meter.problem.Store(&v.misfit)
	return v.misfit
}

// add keeps no refused series, so that one appears once there is room for it.
func (v *Vec[Series]) add(values []string) (series, error) {
	if shm.Now() < v.fullUntil.Load() {
		v.meter.segment.Count(shm.RefusedNoRoom, 1)
		return series{}, shm.ErrDictionaryFull
	}
	v.lock.Lock()
	defer v.lock.Unlock()
	if found, from := v.children.find(values); found != nil {
		if found.isLive() {
			return found.series, nil
		}
		v.children.remove(found, from)
	}
	definition := v.definition
	definition.Labels = append([]string(nil), definition.Labels...)
	for i, name := range v.names {
		// Cloned, or every caller's values would have to be on the heap.
		definition.Labels = append(definition.Labels, name, strings.Clone(values[i]))
	}
	added, err := v.meter.register(&definition)
	if added.segment != nil {
		v.children.add(values, added)
	} else if errors.Is(err, shm.ErrDictionaryFull) {
		v.fullUntil.Store(shm.Now() + uint64(noRoomFor))
	}
	return added, err
}
