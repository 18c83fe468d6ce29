// Package infermeter writes metrics to shared memory, for infermeterd to serve. It is pure Go.
//
//	meter := infermeter.Open("") // needs no daemon, and no check
//	defer meter.Close()
//
//	picks := meter.NewCounterVec(infermeter.CounterOpts{Name: "picks_total", Help: "Pods picked."}, []string{"pod"})
//	picks.WithLabelValues("decode-0").Inc()
//
// Any goroutine may make any call. Recording never blocks, allocates or fails: only opening, registering, removing
// and the first use of a vector's label values are slow.
//
// No call panics. A nil pointer and a zero value do nothing. A value that makes no sense gives no sample, and the
// daemon counts it by its reason. Meter.Err says what went wrong in opening or registering.
//
// Any text will do. A NUL in it becomes U+FFFD.
package infermeter
