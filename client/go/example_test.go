package infermeter_test

import (
	"fmt"

	"infermeter"
)

func ExampleVec() {
	meter := infermeter.Open("")
	defer meter.Close()

	ready := meter.NewGaugeVec(infermeter.GaugeOpts{Name: "pod_ready", Help: "1 if ready."}, []string{"pool", "pod"})
	ready.WithLabelValues("decode", "decode-0").Set(1)
	ready.With(infermeter.Labels{"pool": "decode", "pod": "decode-1"}).Set(0)

	fmt.Println(ready.DeletePartialMatch(infermeter.Labels{"pool": "decode"}))
	// Output: 2
}

func ExampleMeter_Err() {
	meter := infermeter.Open("")
	defer meter.Close()

	picks := meter.NewCounterVec(infermeter.CounterOpts{Name: "picks_total"}, []string{"pod"})
	picks.WithLabelValues("decode-0", "one too many").Inc() // does nothing
	fmt.Println(meter.Err())
	// Output: infermeter: "picks_total" takes a value for each of ["pod"]: invalid argument
}
