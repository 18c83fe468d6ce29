package infermeter

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// The tests have a channel of their own, on which no daemon listens.
func TestMain(m *testing.M) {
	channel := fmt.Sprintf("go-test-%d-%d", os.Getpid(), time.Now().UnixNano())
	os.Setenv("INFERMETER_CHANNEL", channel)
	status := m.Run()
	left, _ := filepath.Glob("/dev/shm/infermeter." + channel + ".*")
	for _, path := range left {
		os.Remove(path)
	}
	os.Exit(status)
}

func open(t *testing.T) *Meter {
	m := Open("m")
	if errors.Is(m.Err(), syscall.ENOSYS) {
		t.Skip(m.Err())
	}
	if m.Err() != nil {
		t.Fatal(m.Err())
	}
	t.Cleanup(m.Close)
	return m
}

// oddValue makes an argument of a type: zero in round 0, and then at one extreme or the other.
func oddValue(kind reflect.Type, round int) reflect.Value {
	value := reflect.New(kind).Elem()
	if round == 0 {
		return value
	}
	switch kind.Kind() {
	case reflect.Int, reflect.Int64:
		value.SetInt([]int64{math.MinInt64, math.MaxInt64, 3}[round%3])
	case reflect.Uint8, reflect.Uint32, reflect.Uint64:
		value.SetUint(math.MaxUint64)
	case reflect.Float64:
		value.SetFloat([]float64{math.NaN(), math.Inf(-1), 1}[round%3])
	case reflect.String:
		value.SetString([]string{"\x00\xff", strings.Repeat("\x00", 5000), "a"}[round%3])
	case reflect.Slice:
		for i := []int{1, 96, 300}[round%3]; i > 0; i-- {
			value.Set(reflect.Append(value, oddValue(kind.Elem(), round)))
		}
	case reflect.Map:
		value.Set(reflect.MakeMap(kind))
		value.SetMapIndex(oddValue(kind.Key(), round), oddValue(kind.Elem(), round+1))
	case reflect.Struct:
		for i := 0; i < kind.NumField(); i++ {
			value.Field(i).Set(oddValue(kind.Field(i).Type, round))
		}
	}
	return value
}

// callEverything calls each method with odd arguments, and then those of whatever it returns. It counts the calls.
func callEverything(receiver reflect.Value, depth int) (calls int) {
	if receiver.Kind() != reflect.Pointer {
		copied := reflect.New(receiver.Type())
		copied.Elem().Set(receiver)
		receiver = copied
	}
	if depth == 0 || receiver.Type().Elem().PkgPath() != reflect.TypeOf(Labels{}).PkgPath() {
		return 0
	}
	for round := 0; round < 4; round++ {
		for i := 0; i < receiver.NumMethod(); i++ {
			method := receiver.Method(i)
			if _, isMeter := receiver.Interface().(*Meter); isMeter && receiver.Type().Method(i).Name == "Close" {
				continue
			}
			arguments := make([]reflect.Value, method.Type().NumIn())
			for j := range arguments {
				arguments[j] = oddValue(method.Type().In(j), round)
			}
			call := method.Call
			if method.Type().IsVariadic() {
				call = method.CallSlice
			}
			calls++
			for _, result := range call(arguments) {
				calls += callEverything(result, depth-1)
			}
		}
	}
	return calls
}

func TestNoCallPanics(t *testing.T) {
	closed := open(t)
	closed.Close()
	for _, receiver := range []any{
		open(t), closed, &Meter{}, (*Meter)(nil), (*Request)(nil), &Request{}, (*GaugeVec)(nil), &CounterVec{},
		Counter{}, Gauge{}, Histogram{}, Timer{}, KVCacheIndex{}, Tokenizer{}, Autoscaler{}, Variant{},
	} {
		if callEverything(reflect.ValueOf(receiver), 3) == 0 {
			t.Errorf("%T was not called", receiver)
		}
	}
	(*Meter)(nil).Close()
}

func TestRecordingAllocatesNothing(t *testing.T) {
	m := open(t)
	picks := m.NewCounterVec(CounterOpts{Name: "picks"}, []string{"pod", "result"})
	depth := m.NewGauge(GaugeOpts{Name: "depth"})
	latency := m.NewHistogram(HistogramOpts{Name: "latency"})
	index, variant := m.NewKVCacheIndex(), m.NewVariant("a", "ns", "H100")
	pod := []byte("decode-0")
	// Enough rounds to fill the ring, so that the ways of a full one are taken too.
	allocations := testing.AllocsPerRun(5000, func() {
		picks.WithLabelValues(string(pod), "hit").Inc()
		picks.With(Labels{"pod": "decode-1", "result": "miss"}).AddWithExemplar(1, Labels{"trace_id": "abc"})
		depth.Inc()
		defer NewTimer(latency).ObserveDuration()
		index.Lookup(3, 2, 1, time.Millisecond)
		variant.Scale("up", "saturation")
		request := m.BeginRequest(10)
		defer request.Close()
		request.Identify("chatcmpl-7", "")
		request.Scheduled()
		request.Output(1)
		m.OutputAll([]Output{{&request, 1}, {nil, 2}})
		latency.ObserveAll([]float64{1, 2})
		handoff := request.Send()
		received := m.Receive(handoff[:])
		received.End(Completed)
	})
	if allocations != 0 {
		t.Errorf("a round allocates %v times", allocations)
	}
}

func TestARefusalNamesTheSeriesAndItsCause(t *testing.T) {
	m := open(t)
	for want, register := range map[string]func(){
		`"a_b_c" is refused: it has over 4096 bytes of help`: func() {
			m.NewCounter(CounterOpts{Namespace: "a", Subsystem: "b", Name: "c", Help: strings.Repeat("x", 4097)})
		},
		`"h" is refused: it has over 256 buckets`: func() {
			m.NewHistogram(HistogramOpts{Name: "h", Buckets: LinearBuckets(1, 1, math.MaxInt)})
		},
		`"v" takes a value for each of ["pod"]`: func() {
			m.NewGaugeVec(GaugeOpts{Name: "v"}, []string{"pod"}).With(Labels{"pod": "a", "other": "b"})
		},
	} {
		if register(); m.Err() == nil || !strings.Contains(m.Err().Error(), want) {
			t.Errorf("got %v, want %s", m.Err(), want)
		}
	}
}

func TestEveryPartMayBeAtItsLimit(t *testing.T) {
	m := open(t)
	labels := Labels{}
	for i := 0; i < 64; i++ {
		labels[fmt.Sprintf("k%031d", i)] = strings.Repeat("v", 32)
	}
	bounds := append(ExponentialBuckets(1, 2, 256), math.Inf(1))
	opts := HistogramOpts{Name: strings.Repeat("n", 1024), Help: strings.Repeat("h", 4096), ConstLabels: labels, Buckets: bounds}
	if m.NewHistogram(opts); m.Err() != nil {
		t.Error(m.Err())
	}
	labels[fmt.Sprintf("k%031d", 0)] += "v"
	if m.NewHistogram(opts); !errors.Is(m.Err(), syscall.E2BIG) {
		t.Errorf("one byte more gives %v", m.Err())
	}
}

func TestItMayCloseWhileOthersRecord(t *testing.T) {
	for round := 0; round < 20; round++ {
		m := open(t)
		gauges := m.NewGaugeVec(GaugeOpts{Name: "g"}, []string{"n"})
		counter := m.NewCounter(CounterOpts{Name: "c"})
		var started, stopped sync.WaitGroup
		for i := 0; i < 4; i++ {
			started.Add(1)
			stopped.Add(1)
			go func() {
				defer stopped.Done()
				started.Done()
				for n := 0; m.Enabled(); n++ {
					counter.Inc()
					gauges.WithLabelValues(fmt.Sprint(n % 100)).Inc()
					request := m.BeginRequest(1)
					request.End(Completed)
				}
			}()
		}
		started.Wait()
		m.Close()
		stopped.Wait()
		if m.Err() != nil {
			t.Fatal(m.Err())
		}
	}
}

func TestTimeStopsAtZero(t *testing.T) {
	if got := [...]Time{Time(5).Add(2), Time(5).Add(-2), Time(5).Add(math.MinInt64)}; got != [...]Time{7, 3, 0} {
		t.Error(got)
	}
}

func TestAMeterThatIsOffStillTimesTheRequestsOfAnother(t *testing.T) {
	request := open(t).BeginRequest(1)
	var off *Meter
	off.OutputAll([]Output{{Request: &request, Tokens: 3}})
	if request.data.OutputTokens != 3 || request.data.LastNs == 0 {
		t.Errorf("it noted %d tokens at time %d", request.data.OutputTokens, request.data.LastNs)
	}
}
