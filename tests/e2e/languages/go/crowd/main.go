// Has 300 goroutines record at once. Each makes 50 rounds of calls, of which test_go.py knows the totals. It then
// says "ready", and closes its meter at the end of its input.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"strconv"
	"sync"

	"infermeter"
)

const goroutines, rounds = 300, 50

func main() {
	meter := infermeter.Open("m")
	if meter.Err() != nil {
		log.Fatal(meter.Err())
	}
	defer meter.Close()
	picks := meter.NewCounterVec(infermeter.CounterOpts{Name: "picks_total"}, []string{"pod"})
	visitors := meter.NewGaugeVec(infermeter.GaugeOpts{Name: "visitor"}, []string{"number"})
	latency := meter.NewHistogram(infermeter.HistogramOpts{Name: "latency"})
	inFlight := meter.NewGauge(infermeter.GaugeOpts{Name: "in_flight", Mode: infermeter.GaugeSum})

	var all sync.WaitGroup
	for number := 0; number < goroutines; number++ {
		all.Add(2)
		request := new(infermeter.Request)
		*request = meter.BeginRequest(10)
		isOver := make(chan struct{})
		go func(name string) {
			defer all.Done()
			request.Identify("r"+name, "")
			request.Scheduled()
			for round := 0; round < rounds; round++ {
				inFlight.Inc()
				picks.WithLabelValues(strconv.Itoa(round)).Add(2)
				latency.Observe(0.5)
				request.Output(1)
				if round%10 == 0 {
					visitors.WithLabelValues(name).Set(1)
					visitors.DeleteLabelValues(name)
				}
				inFlight.Dec()
				runtime.Gosched()
			}
			close(isOver)
			request.Close()
		}(strconv.Itoa(number))
		// It races to end the request, as one that watches a context does.
		go func() {
			defer all.Done()
			<-isOver
			request.Close()
		}()
	}
	all.Wait()
	fmt.Println("ready")
	io.Copy(io.Discard, os.Stdin)
}
