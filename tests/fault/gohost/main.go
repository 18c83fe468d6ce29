// A producer in Go for the fault test: go_fault_host LEDGER SEAT. It takes the same orders as ../host.c.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"infermeter"
	"infermeter/internal/shm"
)

var (
	pid      = int32(os.Getpid())
	ledger   *ledgerFile
	own      *seat
	unheard  [maxThreads]account
	workers  [maxThreads]worker
	model    string
	meter    *infermeter.Meter
	counters *infermeter.CounterVec
	samples  infermeter.Histogram
	present  infermeter.Gauge
)

//go:linkname procPin runtime.procPin
func procPin() int

// The test single-steps the first thread.
func init() {
	runtime.LockOSThread()
}

func require(holds bool, what any) {
	if !holds {
		log.Fatal(what)
	}
}

// lightFuse has the kernel send the order's signal. A timer's interrupt lands on any instruction.
func lightFuse() {
	const monotonic, signalField = 1, 2
	var event [16]int32
	event[signalField] = int32(own.order.fuseSignal)
	when := [2]syscall.Timespec{1: {Nsec: int64(own.order.fuseUs)*1000 + 1}}
	own.order.fuseSignal = 0
	var timer int32
	_, _, err := syscall.RawSyscall(syscall.SYS_TIMER_CREATE, monotonic, uintptr(unsafe.Pointer(&event)),
		uintptr(unsafe.Pointer(&timer)))
	if err == 0 {
		_, _, err = syscall.RawSyscall6(syscall.SYS_TIMER_SETTIME, uintptr(timer), 0, uintptr(unsafe.Pointer(&when)), 0, 0, 0)
	}
	require(err == 0, "no timer")
}

// open leaves some hosts fewer rings than processors, so that those write the shared one.
func open() {
	if own.order.fuseSignal != 0 && own.order.fuseBeforeOpen != 0 {
		lightFuse()
	}
	model = fmt.Sprint("m", own.model)
	runtime.GOMAXPROCS(1 + int(own.order.seed%maxThreads))
	meter = infermeter.Open(model)
	runtime.GOMAXPROCS(maxThreads)
	counters = meter.NewCounterVec(infermeter.CounterOpts{Name: "events_total"}, []string{"model_name"})
	counters.WithLabelValues(model)
	samples = meter.NewHistogram(infermeter.HistogramOpts{Name: "samples", ConstLabels: infermeter.Labels{"model_name": model}})
	present = meter.NewGauge(infermeter.GaugeOpts{Name: "present", Mode: infermeter.GaugeSum})
	if meter.Enabled() {
		own.recording = 1
	}
	require(meter.Err() == nil || errors.Is(meter.Err(), syscall.ENOSPC), meter.Err())
}

func obey() {
	const forEver = 1 << 63
	present.Set(1)
	var helpers sync.WaitGroup
	for i := uint64(1); i < own.order.threads; i++ {
		helpers.Add(1)
		go func(i uint64) {
			defer helpers.Done()
			workers[i].work(i)
		}(i)
	}
	if syscall.Signal(own.order.fuseSignal) == syscall.SIGSTOP && own.order.calls == forEver {
		procPin() // it is to be stepped while the other threads stand still, so it must never wait for them
	}
	if own.order.fuseSignal != 0 {
		lightFuse()
	}
	workers[0].work(0)
	helpers.Wait()
	if own.order.leave == 2 {
		meter.Close()
	}
	if own.order.leave != 0 {
		syscall.Exit(0)
	}
	own.ordersDone.Add(1)
}

func main() {
	nextOrder := make(chan os.Signal, 1)
	signal.Notify(nextOrder, syscall.SIGUSR1)
	file, err := os.OpenFile(os.Args[1], os.O_RDWR, 0)
	require(err == nil, err)
	status, err := file.Stat()
	require(err == nil && status.Size() == int64(unsafe.Sizeof(*ledger)), "the ledger has another layout")
	memory, err := syscall.Mmap(int(file.Fd()), 0, int(status.Size()), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	require(err == nil, err)
	number, err := strconv.Atoi(os.Args[2])
	require(err == nil, err)
	ledger = (*ledgerFile)(unsafe.Pointer(&memory[0]))
	own = &ledger.seats[number]
	for i := range workers {
		workers[i].now = infermeter.Time(shm.Now())
	}
	test := os.Getppid()
	open()
	obey()
	for second := time.Tick(time.Second); ; {
		select {
		case <-nextOrder:
			obey()
		case <-second:
			require(os.Getppid() == test, "the test has gone")
		}
	}
}
