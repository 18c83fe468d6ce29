//go:build peers

// What a recording call costs a Go program, beside client_golang. The cases are those of ../calls.cc.
package main

import (
	"bufio"
	"fmt"
	"log"
	"math"
	"math/rand"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"infermeter"
)

const burst = 24576

var (
	values [burst]float64
	pods   = [...]string{"decode-0", "decode-1", "decode-2", "decode-3", "prefill-0", "prefill-1", "prefill-2", "prefill-3"}
)

// A loop makes a burst of calls. Each case has its own, so that no call is made through a closure.
type loop func()

func timeOne(run loop) float64 {
	start := time.Now()
	run()
	return float64(time.Since(start)) / burst
}

// timeTwo has each goroutine spin until the other is running too, so that their bursts overlap. It
// returns the slower one's time.
func timeTwo(run loop) float64 {
	var rounds [2]atomic.Int64
	var done sync.WaitGroup
	var times [2]float64
	for which := range times {
		done.Add(1)
		go func(which int) {
			defer done.Done()
			for round := int64(1); round <= 10000; round++ {
				for rounds[which].Store(round); rounds[1-which].Load() < round; {
				}
			}
			times[which] = timeOne(run)
		}(which)
	}
	done.Wait()
	return math.Max(times[0], times[1])
}

func allocations(run loop) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return math.Round(100*float64(after.Mallocs-before.Mallocs)/burst) / 100
}

func ours(meter *infermeter.Meter) map[string]loop {
	counter := meter.NewCounter(infermeter.CounterOpts{Name: "go_events_total"})
	histogram := meter.NewHistogram(infermeter.HistogramOpts{Name: "go_latency"})
	last := meter.NewGauge(infermeter.GaugeOpts{Name: "go_last"})
	sum := meter.NewGauge(infermeter.GaugeOpts{Name: "go_sum", Mode: infermeter.GaugeSum})
	vec := meter.NewCounterVec(infermeter.CounterOpts{Name: "go_picks_total"}, []string{"pod", "result"})
	return map[string]loop{
		"observe": func() {
			for _, value := range &values {
				histogram.Observe(value)
			}
		},
		"add": func() {
			for range &values {
				counter.Inc()
			}
		},
		"set_last": func() {
			for _, value := range &values {
				last.Set(value)
			}
		},
		"set_sum": func() {
			for _, value := range &values {
				sum.Set(value)
			}
		},
		"labels": func() {
			for i := range &values {
				vec.WithLabelValues(pods[i%len(pods)], "hit").Inc()
			}
		},
		"request": func() {
			for range values[:burst/8] {
				request := meter.BeginRequest(10)
				request.Identify("chatcmpl-7", "")
				request.Output(1)
				request.End(infermeter.Completed)
			}
		},
	}
}

func open() *infermeter.Meter {
	meter := infermeter.Open("bench")
	if meter.Err() != nil {
		log.Fatal(meter.Err())
	}
	return meter
}

func theirs() map[string]loop {
	counter := prometheus.NewCounter(prometheus.CounterOpts{Name: "go_events_total"})
	histogram := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "go_latency"})
	gauge := prometheus.NewGauge(prometheus.GaugeOpts{Name: "go_gauge"})
	vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "go_picks_total"}, []string{"pod", "result"})
	return map[string]loop{
		"peer_observe": func() {
			for _, value := range &values {
				histogram.Observe(value)
			}
		},
		"peer_add": func() {
			for range &values {
				counter.Inc()
			}
		},
		"peer_set": func() {
			for _, value := range &values {
				gauge.Set(value)
			}
		},
		"peer_labels": func() {
			for i := range &values {
				vec.WithLabelValues(pods[i%len(pods)], "hit").Inc()
			}
		},
	}
}

// Each line of input is a way to measure and a case, and is answered by a number.
func main() {
	random := rand.New(rand.NewSource(1))
	for i := range values {
		values[i] = math.Exp(random.NormFloat64() - 3)
	}
	cases := ours(open())
	// Opened for one processor, a meter has the other write its shared ring. That one is the slower of two.
	processors := runtime.GOMAXPROCS(1)
	for name, run := range ours(open()) {
		cases["shared_"+name] = run
	}
	runtime.GOMAXPROCS(processors)
	for name, run := range theirs() {
		cases[name] = run
	}
	ways := map[string]func(loop) float64{"one": timeOne, "two": timeTwo, "allocations": allocations}
	for input := bufio.NewReader(os.Stdin); ; {
		var way, name string
		if _, err := fmt.Fscanln(input, &way, &name); err != nil {
			return
		}
		fmt.Println(ways[way](cases[name]))
	}
}
