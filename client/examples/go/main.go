// A router with sleeps for its pods. It looks each prompt up in a KV-cache index, picks a pod, and follows the reply.
package main

import (
	"fmt"
	"log"
	"sync"
	"time"

	"infermeter"
)

const requests, blockTokens = 40, 16

type router struct {
	meter    *infermeter.Meter
	index    infermeter.KVCacheIndex
	picks    *infermeter.CounterVec
	inFlight infermeter.Gauge
}

func newRouter(meter *infermeter.Meter) *router {
	return &router{
		meter: meter,
		index: meter.NewKVCacheIndex(),
		picks: meter.NewCounterVec(infermeter.CounterOpts{
			Namespace: "router",
			Name:      "picks_total",
			Help:      "Requests sent to each pod.",
		}, []string{"pod"}),
		inFlight: meter.NewGauge(infermeter.GaugeOpts{
			Namespace: "router",
			Name:      "requests_in_flight",
			Help:      "Requests that have yet to end.",
			Mode:      infermeter.GaugeSum,
		}),
	}
}

func (r *router) pick(number, promptTokens int) string {
	start := time.Now()
	keys := promptTokens / blockTokens
	hits := keys / 2 // a real index would look
	r.index.Lookup(keys, hits, hits, time.Since(start))
	r.index.Admit(keys - hits)
	return fmt.Sprint("decode-", number%3)
}

func (r *router) serve(number int) {
	promptTokens := 20 + number*37%200
	request := r.meter.BeginRequest(promptTokens)
	defer request.Close() // it counts as cancelled, unless it has ended
	request.Identify(fmt.Sprint("go-", number), "")
	r.inFlight.Inc()
	defer r.inFlight.Dec()
	if number%10 == 9 {
		return // the client has left
	}

	r.picks.WithLabelValues(r.pick(number, promptTokens)).Inc()
	request.Scheduled()
	for token := 0; token < 16; token++ {
		time.Sleep(2 * time.Millisecond)
		request.Output(1)
	}
	request.End(infermeter.Length)
}

func main() {
	meter := infermeter.Open("go-example")
	defer meter.Close()
	if err := meter.Err(); err != nil {
		log.Print(err)
	} else if !meter.HasDaemon() {
		log.Print("no daemon is running, so the metrics wait in /dev/shm for one")
	}
	r := newRouter(meter)
	var all sync.WaitGroup
	for number := 0; number < requests; number++ {
		all.Add(1)
		go func(number int) {
			defer all.Done()
			r.serve(number)
		}(number)
	}
	all.Wait()
}
