package infermeter

import (
	"fmt"
	"math"
	"time"

	"infermeter/internal/shm"
)

// series is zero if it was refused, or its Meter is off for good.
type series struct {
	segment *shm.Segment
	ref     shm.Ref
}

// A Counter is a total that only grows. It is never lost to a full ring.
type Counter series

// A Gauge is this producer's part in a value that goes up and down. It is never lost to a full ring.
type Gauge series

// A Histogram is a distribution of samples. With a full ring they are dropped, and counted.
type Histogram series

// A Summary is a Histogram with no buckets.
type Summary = Histogram

func (m *Meter) register(definition *shm.Definition) (series, error) {
	if !m.shared().IsOpen() {
		return series{}, nil
	}
	ref, err := m.segment.Register(definition)
	if err != nil {
		return series{}, m.report(fmt.Errorf("%.100q is refused: %w", definition.Name, err))
	}
	if ref == 0 {
		return series{}, nil
	}
	return series{m.segment, ref}, nil
}

func (m *Meter) newSeries(definition shm.Definition) series {
	registered, _ := m.register(&definition)
	return registered
}

// NewCounter registers a counter. That is slow, so do it once and keep the result. The same options give the same
// series, which keeps your name and labels and does not gain model_name. One that is refused does nothing.
func (m *Meter) NewCounter(opts CounterOpts) Counter {
	return Counter(m.newSeries(define(shm.TypeCounter, opts)))
}

// NewGauge registers a gauge, as NewCounter does a counter.
func (m *Meter) NewGauge(opts GaugeOpts) Gauge {
	return Gauge(m.newSeries(opts.define()))
}

// NewHistogram registers a histogram, as NewCounter does a counter.
func (m *Meter) NewHistogram(opts HistogramOpts) Histogram {
	return Histogram(m.newSeries(opts.define()))
}

// NewSummary registers a summary, as NewCounter does a counter.
func (m *Meter) NewSummary(opts SummaryOpts) Summary {
	return Summary(m.newSeries(define(shm.TypeSummary, CounterOpts(opts))))
}

// Inc adds 1.
func (c Counter) Inc() {
	c.segment.Sample(uint64(c.ref)|shm.KindAdd, math.Float64bits(1))
}

// Add adds an amount that is finite and not negative.
func (c Counter) Add(amount float64) {
	c.segment.Sample(uint64(c.ref)|shm.KindAdd, math.Float64bits(amount))
}

// AddWithExemplar is Add, with labels that tie it to where it came from. They may have 128 characters in all.
func (c Counter) AddWithExemplar(amount float64, exemplar Labels) {
	c.Add(amount)
	if len(exemplar) != 0 && c.segment.Active() {
		c.segment.Exemplar(c.ref, amount, exemplar)
	}
}

// Remove takes the series away, once no live producer holds it. It is as slow as registering.
func (c Counter) Remove() {
	c.segment.Remove(c.ref)
}

// Set sets the value.
func (g Gauge) Set(value float64) {
	g.segment.SetGauge(g.ref, value)
}

// SetToCurrentTime sets it to the Unix time in seconds.
func (g Gauge) SetToCurrentTime() {
	g.Set(float64(time.Now().UnixNano()) / 1e9)
}

// Add moves it up, or down.
func (g Gauge) Add(change float64) {
	g.segment.WriteGauge(g.ref, change, true)
}

// Sub moves it down.
func (g Gauge) Sub(change float64) {
	g.Add(-change)
}

// Inc adds 1.
func (g Gauge) Inc() {
	g.Add(1)
}

// Dec takes 1 away.
func (g Gauge) Dec() {
	g.Add(-1)
}

// Remove is as a Counter's.
func (g Gauge) Remove() {
	g.segment.Remove(g.ref)
}

// Observe records a finite sample.
func (h Histogram) Observe(value float64) {
	h.segment.Sample(uint64(h.ref)|shm.KindObserve, math.Float64bits(value))
}

// ObserveAll is the same as observing each of the values, for less.
func (h Histogram) ObserveAll(values []float64) {
	h.segment.Samples(h.ref, values)
}

// ObserveWeighted is the same as observing the value that many times.
func (h Histogram) ObserveWeighted(value float64, weight uint32) {
	if h.segment.Active() {
		h.segment.Emit(uint64(h.ref)|shm.KindObserveMany, math.Float64bits(value), uint64(weight))
	}
}

// ObserveWithExemplar is Observe, with labels that tie it to where it came from. They may have 128 characters in all.
func (h Histogram) ObserveWithExemplar(value float64, exemplar Labels) {
	if !h.segment.Active() {
		return
	}
	written := h.segment.Emit(uint64(h.ref)|shm.KindObserve, math.Float64bits(value))
	switch {
	case len(exemplar) == 0:
	case written:
		h.segment.Exemplar(h.ref, value, exemplar)
	default:
		// The daemon may have made room meanwhile, but a bucket is not to show a sample that it never counted.
		h.segment.Count(shm.ExemplarsDropped, 1)
	}
}

// Remove is as a Counter's.
func (h Histogram) Remove() {
	h.segment.Remove(h.ref)
}

// observeDuration records seconds. A negative duration gives no sample, and is counted.
func (h Histogram) observeDuration(elapsed time.Duration) {
	if elapsed >= 0 {
		h.Observe(float64(elapsed) / 1e9)
	} else if h.segment.Active() {
		h.segment.Count(shm.InvalidOrder, 1)
	}
}

// A Timer times one call for a histogram.
//
//	defer infermeter.NewTimer(latency).ObserveDuration()
type Timer struct {
	histogram Histogram
	start     Time
}

// NewTimer starts a Timer.
func NewTimer(histogram Histogram) Timer {
	return Timer{histogram, Time(shm.Now())}
}

// ObserveDuration records the seconds since the Timer started, and returns that time.
func (t Timer) ObserveDuration() time.Duration {
	elapsed := Time(shm.Now()).Sub(t.start)
	t.histogram.observeDuration(elapsed)
	return elapsed
}
