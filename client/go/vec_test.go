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

func TestTheSameArgumentsGiveTheSameVector(t *testing.T) {
	m := open(t)
	one := m.NewGaugeVec(GaugeOpts{Name: "g"}, []string{"k"})
	if one != m.NewGaugeVec(GaugeOpts{Name: "g"}, []string{"k"}) || one == m.NewGaugeVec(GaugeOpts{Name: "g"}, []string{"l"}) {
		t.Error("vectors are not told apart by their arguments")
	}
}

func TestASeriesThatRemovedItselfIsLetGoAndStartsAgain(t *testing.T) {
	vec := open(t).NewGaugeVec(GaugeOpts{Name: "g"}, []string{"k"})
	first := vec.WithLabelValues("a")
	first.Remove()
	if again := vec.WithLabelValues("a"); again == first || !again.segment.IsLive(again.ref) {
		t.Error("the vector kept a dead series")
	}
	for pod := 0; pod < 1000; pod++ {
		vec.WithLabelValues(fmt.Sprint(pod)).Remove()
	}
	if held := vec.children.count; held > 8 || vec.DeleteLabelValues("999") || vec.DeletePartialMatch(nil) != 1 {
		t.Errorf("it holds %d, or counts dead ones as deleted", held)
	}
}

func TestARemovedVariantLeavesNoSeries(t *testing.T) {
	m := open(t)
	m.NewVariant("stays", "ns", "H100").Scale("up", "load")
	m.NewVariant("goes", "ns", "H100").Scale("up", "load")
	variant := m.NewVariant("goes", "ns", "H100")
	if variant.Remove(); variant.scalings.children.count != 1 {
		t.Errorf("%d counters are left, of which one should be", variant.scalings.children.count)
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
