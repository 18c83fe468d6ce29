package infermeter

import (
	"fmt"
	"strings"
	"sync"
	"syscall"

	"infermeter/internal/shm"
)

// A Vec is a family of series that differ in the values of some labels. Each is registered at its first use.
type Vec[Series Counter | Gauge | Histogram] struct {
	meter      *Meter
	definition shm.Definition
	names      []string
	lock       sync.Mutex // for changing the children
	children   children
}

// The vectors, under client_golang's names.
type (
	CounterVec   = Vec[Counter]
	GaugeVec     = Vec[Gauge]
	HistogramVec = Vec[Histogram]
	SummaryVec   = Vec[Summary]
)

func newVec[Series Counter | Gauge | Histogram](m *Meter, definition shm.Definition, names []string) *Vec[Series] {
	v := &Vec[Series]{meter: m, definition: definition, names: append([]string(nil), names...)}
	v.children.start()
	return v
}

// NewCounterVec makes a vector of counters.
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
	// It may have been removed by itself, or through another vector.
	if found, _ := v.children.find(values); found != nil && found.series.segment.IsLive(found.series.ref) {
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
	if found != nil {
		v.children.remove(found, from)
	}
	return found != nil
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
	return v.children.removeWhere(func(values []string) bool {
		matched := 0
		for i, name := range v.names {
			if wanted, isGiven := labels[name]; isGiven && wanted == values[i] {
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
	return v.meter.report(fmt.Errorf("%.100q takes a value for each of %q: %w", v.definition.Name, v.names, syscall.EINVAL))
}

// add remembers no refusal, so that a series appears once there is room for it.
func (v *Vec[Series]) add(values []string) (series, error) {
	v.lock.Lock()
	defer v.lock.Unlock()
	if found, from := v.children.find(values); found != nil {
		if found.series.segment.IsLive(found.series.ref) {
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
	}
	return added, err
}
