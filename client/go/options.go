package infermeter

import (
	"math"

	"infermeter/internal/shm"
)

// CounterOpts describe a counter. Its name is Namespace, Subsystem and Name, joined by "_".
type CounterOpts struct {
	Namespace   string
	Subsystem   string
	Name        string
	Help        string
	ConstLabels Labels
}

// SummaryOpts describe a histogram that /metrics shows as a count and a sum. The snapshot has its quantiles.
type SummaryOpts CounterOpts

// GaugeOpts describe a gauge.
type GaugeOpts struct {
	Namespace   string
	Subsystem   string
	Name        string
	Help        string
	ConstLabels Labels
	Mode        GaugeMode
}

// HistogramOpts describe a histogram.
type HistogramOpts struct {
	Namespace   string
	Subsystem   string
	Name        string
	Help        string
	ConstLabels Labels

	// Buckets are ascending, inclusive upper bounds. With none, they are those of client_golang's DefBuckets.
	// Quantiles in the snapshot do not depend on them.
	Buckets []float64
}

// A GaugeMode says how the values of a daemon's live producers become one series.
type GaugeMode uint8

// The modes. A gauge starts at 0, except that a producer has no part in a least or a greatest until it sets one.
const (
	GaugeLast        GaugeMode = iota // the newest; only this mode reads the clock
	GaugeSum                          // their sum
	GaugeMin                          // the least
	GaugeMax                          // the greatest
	GaugePerProducer                  // a series for each, with the label pid
)

// LinearBuckets returns count bounds from start, width apart.
func LinearBuckets(start, width float64, count int) []float64 {
	return buckets(start, count, func(bound float64) float64 { return bound + width })
}

// ExponentialBuckets returns count bounds from start, each factor times the last.
func ExponentialBuckets(start, factor float64, count int) []float64 {
	return buckets(start, count, func(bound float64) float64 { return bound * factor })
}

// buckets stops at one too many, which is enough for the histogram to be refused.
func buckets(bound float64, count int, next func(float64) float64) []float64 {
	var bounds []float64
	for len(bounds) < count && len(bounds) <= shm.MaxBounds {
		bounds = append(bounds, bound)
		bound = next(bound)
	}
	return bounds
}

func define(kind uint8, opts CounterOpts) shm.Definition {
	name := opts.Name
	for _, prefix := range [...]string{opts.Subsystem, opts.Namespace} {
		if prefix != "" && name != "" {
			name = prefix + "_" + name
		}
	}
	return shm.Definition{Type: kind, Name: name, Help: opts.Help, Labels: opts.ConstLabels.flatten()}
}

func (o *GaugeOpts) define() shm.Definition {
	definition := define(shm.TypeGauge, CounterOpts{o.Namespace, o.Subsystem, o.Name, o.Help, o.ConstLabels})
	definition.GaugeMode = uint8(o.Mode)
	definition.StartsAtZero = o.Mode != GaugeMin && o.Mode != GaugeMax
	return definition
}

func (o *HistogramOpts) define() shm.Definition {
	definition := define(shm.TypeHistogram, CounterOpts{o.Namespace, o.Subsystem, o.Name, o.Help, o.ConstLabels})
	bounds := o.Buckets
	if last := len(bounds) - 1; last > 0 && math.IsInf(bounds[last], 1) {
		bounds = bounds[:last] // every histogram has that one
	}
	definition.Bounds = append([]float64(nil), bounds...)
	return definition
}
