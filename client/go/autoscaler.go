package infermeter

import (
	"math"
	"time"

	"infermeter/internal/shm"
)

// An OptimizationStatus is how a round of optimization went.
type OptimizationStatus int

// The statuses.
const (
	OptimizationSuccess OptimizationStatus = iota
	OptimizationError
	OptimizationPartial
)

var statusNames = [...]string{"success", "error", "partial"}

// An Autoscaler is the pack under the names of llm-d's workload-variant-autoscaler, so that its HPA and KEDA rules
// keep working.
type Autoscaler struct {
	segment         *shm.Segment
	durations       [len(statusNames)]Histogram
	modelsProcessed Counter
}

// A Variant is that pack's part for one deployment of a model on one kind of accelerator.
type Variant struct {
	segment                   *shm.Segment
	current                   Gauge
	desired                   Gauge
	ratio                     Gauge
	scalings                  *CounterVec
	name, namespace, instance string
}

// NewAutoscaler registers the pack.
func (m *Meter) NewAutoscaler() Autoscaler {
	a := Autoscaler{segment: m.shared()}
	for status, name := range statusNames {
		a.durations[status] = m.NewHistogram(HistogramOpts{
			Name:        "wva_optimization_duration_seconds",
			Help:        "Time for one round of optimization.",
			ConstLabels: Labels{"status": name},
			Buckets:     []float64{0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10},
		})
	}
	a.modelsProcessed = m.NewCounter(CounterOpts{
		Name: "wva_models_processed_total",
		Help: "Models that rounds of optimization went through.",
	})
	return a
}

// Optimize records one round of optimization, which went through that many models.
func (a Autoscaler) Optimize(status OptimizationStatus, models int, elapsed time.Duration) {
	if admits(a.segment, status >= 0 && int(status) < len(a.durations) && isCount(models)) {
		a.modelsProcessed.Add(float64(models))
		a.durations[status].observeDuration(elapsed)
	}
}

// NewVariant registers a variant. Its gauges are absent until they are set, so that no rule scales it to 0. They
// have the label controller_instance if CONTROLLER_INSTANCE is set.
func (m *Meter) NewVariant(name, namespace, acceleratorType string) Variant {
	instance := shm.Setting("CONTROLLER_INSTANCE")
	labels := []string{
		"variant_name", name, "namespace", namespace, "controller_instance", instance, "accelerator_type", acceleratorType,
	}
	gauge := func(name, help string) Gauge {
		return Gauge(m.newSeries(shm.Definition{Type: shm.TypeGauge, Name: name, Help: help, Labels: labels}))
	}
	return Variant{
		segment: m.shared(),
		current: gauge("wva_current_replicas", "Replicas that a variant has."),
		desired: gauge("wva_desired_replicas", "Replicas that it should have."),
		ratio:   gauge("wva_desired_ratio", "Desired over current replicas, or desired when there are none."),
		scalings: m.NewCounterVec(
			CounterOpts{Name: "wva_replica_scaling_total", Help: "Decisions to scale a variant."},
			[]string{"variant_name", "namespace", "controller_instance", "direction", "reason"}),
		name:      name,
		namespace: namespace,
		instance:  instance,
	}
}

// SetReplicas sets all three gauges. A negative count is invalid, and leaves them as they were.
func (v Variant) SetReplicas(current, desired int) {
	if admits(v.segment, isCount(current) && isCount(desired)) {
		v.current.Set(float64(current))
		v.desired.Set(float64(desired))
		v.ratio.Set(float64(desired) / math.Max(float64(current), 1))
	}
}

// Scale counts a decision, such as "up" because of "saturation".
func (v Variant) Scale(direction, reason string) {
	v.scalings.WithLabelValues(v.name, v.namespace, v.instance, direction, reason).Inc()
}

// Remove takes away the series of a variant that was deleted, so that no rule goes on reading them.
func (v Variant) Remove() {
	v.current.Remove()
	v.desired.Remove()
	v.ratio.Remove()
	v.scalings.DeletePartialMatch(Labels{"variant_name": v.name, "namespace": v.namespace})
}
