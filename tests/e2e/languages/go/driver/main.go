// Makes the calls of harness/programs/driver.c and pack_driver.c in Go. A series is passed by its number here.
package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"infermeter"
)

type arguments []string

func (a arguments) text(i int) string {
	if i >= len(a) || a[i] == "\x00" {
		return ""
	}
	return a[i]
}

func (a arguments) word(i int) uint64 {
	word, _ := strconv.ParseUint(a.text(i), 10, 64)
	return word
}

func (a arguments) count(i int) int {
	count, _ := strconv.Atoi(a.text(i))
	return count
}

func (a arguments) real(i int) float64 {
	real, _ := strconv.ParseFloat(a.text(i), 64)
	return real
}

func (a arguments) time(i int) infermeter.Time {
	return infermeter.Time(a.word(i))
}

func (a arguments) elapsed(start int) time.Duration {
	return a.time(start + 1).Sub(a.time(start))
}

func (a arguments) labels(from int) infermeter.Labels {
	labels := infermeter.Labels{}
	for i := from; i < len(a); i += 2 {
		labels[a.text(i)] = a.text(i + 1)
	}
	return labels
}

// A handle is one series, and how to take it out of its vector.
type handle struct {
	counter   infermeter.Counter
	gauge     infermeter.Gauge
	histogram infermeter.Histogram
	remove    func()
}

var (
	meter    *infermeter.Meter
	handles  []handle
	requests [1024]infermeter.Request
	handoffs [1024]infermeter.Handoff
)

// child makes each series the one child of a vector.
func child[Opts any, Series infermeter.Counter | infermeter.Gauge | infermeter.Histogram](
	newVec func(Opts, []string) *infermeter.Vec[Series], opts Opts, labels infermeter.Labels,
) (Series, func()) {
	var names []string
	for name := range labels {
		names = append(names, name)
	}
	vec := newVec(opts, names)
	return vec.With(labels), func() { vec.Delete(labels) }
}

func register(call string, a arguments) (uint64, bool) {
	var h handle
	switch name := a.text(0); call {
	case "counter":
		h.counter, h.remove = child(meter.NewCounterVec, infermeter.CounterOpts{Name: name, Help: a.text(1)}, a.labels(2))
	case "gauge":
		opts := infermeter.GaugeOpts{Name: name, Help: "Help.", Mode: infermeter.GaugeMode(a.count(1))}
		h.gauge, h.remove = child(meter.NewGaugeVec, opts, a.labels(2))
	case "histogram":
		opts := infermeter.HistogramOpts{Name: name, Help: "Help."}
		bounds := arguments(strings.Fields(a.text(1)))
		for i := range bounds {
			opts.Buckets = append(opts.Buckets, bounds.real(i))
		}
		h.histogram, h.remove = child(meter.NewHistogramVec, opts, a.labels(2))
	case "summary":
		h.histogram, h.remove = child(meter.NewSummaryVec, infermeter.SummaryOpts{Name: name, Help: "Help."}, a.labels(1))
	default:
		return 0, false
	}
	handles = append(handles, h)
	return uint64(len(handles) - 1), true
}

func record(call string, a arguments) (uint64, bool) {
	if a.word(0) >= uint64(len(handles)) {
		return 0, false
	}
	switch h := handles[a.word(0)]; call {
	case "add":
		h.counter.Add(a.real(1))
	case "add_with_exemplar":
		h.counter.AddWithExemplar(a.real(1), a.labels(2))
	case "set":
		h.gauge.Set(a.real(1))
	case "adjust":
		h.gauge.Add(a.real(1))
	case "observe":
		h.histogram.Observe(a.real(1))
	case "observe_all":
		values := make([]float64, len(a)-1)
		for i := range values {
			values[i] = a.real(i + 1)
		}
		h.histogram.ObserveAll(values)
	case "observe_weighted":
		h.histogram.ObserveWeighted(a.real(1), uint32(a.count(2)))
	case "observe_with_exemplar":
		h.histogram.ObserveWithExemplar(a.real(1), a.labels(2))
	case "remove":
		h.remove()
	default:
		return 0, false
	}
	return 0, true
}

func request(call string, a arguments) (uint64, bool) {
	slot := a.word(0) % uint64(len(requests))
	switch r := &requests[slot]; call {
	case "begin":
		*r = meter.BeginRequestAt(a.count(1), a.time(2))
	case "identify":
		r.Identify(a.text(1), a.text(2))
	case "prompt":
		r.Prompt(a.count(1), a.count(2))
	case "scheduled":
		r.ScheduledAt(a.time(1))
	case "output":
		r.OutputAt(a.count(1), a.time(2))
	case "preempted":
		r.PreemptedAt(a.time(1))
	case "resumed":
		r.ResumedAt(a.time(1))
	case "end":
		r.EndAt(infermeter.Outcome(a.count(1)), a.time(2))
	case "refuse":
		r.RefuseAt(a.time(1))
	case "send":
		handoffs[slot] = r.SendAt(a.time(1))
	case "receive":
		*r = meter.ReceiveAt(handoffs[slot][:], a.time(1))
	case "request_word":
		word := handoffs[slot][8*a.count(1):]
		if len(a) > 2 {
			binary.LittleEndian.PutUint64(word, a.word(2))
		}
		return binary.LittleEndian.Uint64(word), true
	default:
		return 0, false
	}
	return 0, true
}

func pack(call string, a arguments) (uint64, bool) {
	switch call {
	case "kvcache_admit":
		meter.NewKVCacheIndex().Admit(a.count(0))
	case "kvcache_evict":
		meter.NewKVCacheIndex().Evict(a.count(0))
	case "kvcache_lookup":
		meter.NewKVCacheIndex().Lookup(a.count(0), a.count(1), a.count(2), a.elapsed(3))
	case "tokenizer_render":
		meter.NewTokenizer(a.text(0)).Render(a.elapsed(1))
	case "tokenizer_tokenize":
		meter.NewTokenizer(a.text(0)).Tokenize(a.count(1), a.elapsed(2))
	case "variant_set":
		meter.NewVariant(a.text(0), "ns", "H100").SetReplicas(a.count(1), a.count(2))
	case "variant_remove":
		meter.NewVariant(a.text(0), "ns", "H100").Remove()
	case "autoscaler_scale":
		meter.NewVariant(a.text(0), "ns", "H100").Scale(a.text(1), a.text(2))
	case "autoscaler_optimize":
		meter.NewAutoscaler().Optimize(infermeter.OptimizationStatus(a.count(0)), a.count(1), a.elapsed(2))
	default:
		return 0, false
	}
	return 0, true
}

func whole(call string, a arguments) (uint64, bool) {
	switch call {
	case "open":
		meter = infermeter.Open(a.text(0))
	case "open_labelled":
		meter = infermeter.OpenLabelled(a.text(0), a.labels(1))
	case "close":
		meter.Close()
	case "output_all":
		var outputs []infermeter.Output
		for i := 1; i < len(a); i += 4 {
			outputs = append(outputs, infermeter.Output{Tokens: a.count(i + 1)})
			if a.text(i) != "" {
				outputs[len(outputs)-1].Request = &requests[a.count(i)]
			}
		}
		meter.OutputAllAt(outputs, a.time(0))
	case "tokens":
		meter.Tokens(a.count(0))
	case "thread":
		runtime.Gosched() // a goroutine cannot choose, but it may come back on another processor
	case "error":
		var errno syscall.Errno
		errors.As(meter.Err(), &errno)
		return uint64(errno), true
	case "has_daemon":
		if meter.HasDaemon() {
			return 1, true
		}
	default:
		return 0, false
	}
	return 0, true
}

func perform(call string, a arguments) uint64 {
	for _, way := range []func(string, arguments) (uint64, bool){register, record, request, pack, whole} {
		if result, isKnown := way(call, a); isKnown {
			return result
		}
	}
	log.Fatal("cannot make the call ", call)
	return 0
}

func main() {
	input := bufio.NewScanner(os.Stdin)
	for input.Scan() {
		words := arguments(strings.Split(input.Text(), "\t"))
		for i, word := range words {
			words[i], _ = url.PathUnescape(word)
		}
		var result uint64
		for times := words.count(0); times > 0; times-- {
			result = perform(words[1], words[2:])
		}
		fmt.Println(result)
	}
}
