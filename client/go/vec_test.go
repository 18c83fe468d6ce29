package infermeter

import (
	"fmt"
	"math/rand"
	"sync"
	"testing"
)

func TestAVectorHoldsWhatAMapWould(t *testing.T) {
	vec := open(t).NewCounterVec(CounterOpts{Name: "c"}, []string{"pod", "zone"})
	model := map[[2]string]Counter{}
	random := rand.New(rand.NewSource(1))
	for step := 0; step < 20000; step++ {
		key := [2]string{fmt.Sprint(random.Intn(60)), fmt.Sprint(random.Intn(10))}
		held, isHeld := model[key]
		switch choice := random.Intn(1000); {
		case choice < 700:
			got := vec.WithLabelValues(key[0], key[1])
			if (isHeld && got != held) || !got.segment.IsLive(got.ref) {
				t.Fatalf("step %d: %v gave another series, or a dead one", step, key)
			}
			model[key] = got
		case choice < 990:
			if vec.Delete(Labels{"pod": key[0], "zone": key[1]}) != isHeld || (isHeld && held.segment.IsLive(held.ref)) {
				t.Fatalf("step %d: deleting %v went wrong", step, key)
			}
			delete(model, key)
		default:
			before := len(model)
			for each := range model {
				if each[1] == key[1] {
					delete(model, each)
				}
			}
			if got := vec.DeletePartialMatch(Labels{"zone": key[1]}); got != before-len(model) {
				t.Fatalf("step %d: %d were deleted, not %d", step, got, before-len(model))
			}
		}
	}
	if vec.DeletePartialMatch(Labels{"unknown": ""}) != 0 || vec.children.count != len(model) {
		t.Errorf("it holds %d, not %d", vec.children.count, len(model))
	}
	if vec.Reset(); vec.children.count != 0 {
		t.Errorf("a reset left %d", vec.children.count)
	}
}

func TestASeriesThatWasRemovedElsewhereStartsAgain(t *testing.T) {
	m := open(t)
	one, other := m.NewGaugeVec(GaugeOpts{Name: "g"}, []string{"k"}), m.NewGaugeVec(GaugeOpts{Name: "g"}, []string{"k"})
	first := one.WithLabelValues("a")
	if other.WithLabelValues("a") != first || !other.DeleteLabelValues("a") {
		t.Fatal("two vectors of one name do not share the series")
	}
	if again := one.WithLabelValues("a"); again == first || !again.segment.IsLive(again.ref) {
		t.Error("the vector kept a dead series")
	}
}

func TestReadersFindASeriesWhileTheTableGrowsAndShrinks(t *testing.T) {
	vec := open(t).NewCounterVec(CounterOpts{Name: "c"}, []string{"k"})
	steady := vec.WithLabelValues("steady")
	var all sync.WaitGroup
	for writer := 0; writer < 4; writer++ {
		all.Add(1)
		go func(writer int) {
			defer all.Done()
			for i := 0; i < 2000; i++ {
				vec.WithLabelValues(fmt.Sprint(writer, i))
				vec.DeleteLabelValues(fmt.Sprint(writer, i/2))
				if found, _ := vec.children.find([]string{"steady"}); found == nil || Counter(found.series) != steady {
					t.Error("a series that stayed was not found")
					return
				}
			}
		}(writer)
	}
	all.Wait()
}
