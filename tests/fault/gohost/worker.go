package main

import (
	"hash/fnv"
	"time"
	"unsafe"

	"infermeter"
	"infermeter/internal/shm"
)

type request struct {
	infermeter.Request
	progress
}

// A worker is what a goroutine carries from one order to the next. It makes up its times.
type worker struct {
	account  *account
	requests [16]request
	now      infermeter.Time
}

// The clock of ../host.c, whose coarse clocks stand at 0.
var stoppedClockID = func() uint32 {
	hash := fnv.New64a()
	hash.Write(make([]byte, 8))
	return uint32(hash.Sum64() >> 33)
}()

// setClock makes a request seem to be from the receiver's clock, in either language, even if the wall clock is set.
func setClock(handoff *infermeter.Handoff, id uint32) {
	(*shm.SentRequest)(unsafe.Pointer(handoff)).PreemptedAndClock = id << 1
}

func (r *request) cutPreemption() quantity {
	if r.wasSetAside {
		return cutPreemptions
	}
	return nothing
}

func (w *worker) receive(r *request, p *parcel) {
	r.progress = p.progress
	if w.now < r.sentAt {
		w.now = r.sentAt
	}
	e := effect{count: received, sample: transfers}
	if r.sender != pid {
		e.also = handoffs
	}
	setClock(&p.handoff, shm.ClockID())
	w.account.enter(e, func() { r.Request = meter.ReceiveAt(p.handoff[:], w.now) })
}

// send takes the request back if the mailbox is full.
func (w *worker) send(r *request, box *mailbox) {
	var p parcel
	w.account.enter(effect{count: sent, also: r.cutPreemption()}, func() { p.handoff = r.SendAt(w.now) })
	setClock(&p.handoff, stoppedClockID)
	p.progress = r.progress
	p.sender = pid
	p.sentAt = w.now
	p.wasSetAside = false
	if p.stage == preempted {
		p.stage = running
	}
	r.stage = free
	if !box.exchange(&p, true) {
		w.receive(r, &p)
	}
}

type move int

const (
	goOn move = iota
	end
	send
	preempt
	prompt
)

// advance takes one of its requests to its next milestone, by the rules of ../host.c.
func (w *worker) advance(size, random uint32) {
	r := &w.requests[random%16]
	next := [...]move{goOn, goOn, goOn, end, end, send, preempt, prompt}[random/16%8]
	box := &ledger.mailboxes[random/16/8%mailboxes]
	outcome := random / 16 / 8 % outcomes
	hasArrivals := own.order.arrivals != 0
	if !hasArrivals && (next != end || r.wasSetAside) {
		next = goOn
	}
	switch {
	case r.stage == free && next == send:
		if p := (parcel{}); box.exchange(&p, false) {
			w.receive(r, &p)
		}
	case r.stage == free && !hasArrivals:
	case r.stage == free:
		r.progress = progress{stage: queued, promptTokens: size}
		w.account.enter(effect{count: begins, total: promptTokens, amount: size},
			func() { r.Request = meter.BeginRequestAt(int(size), w.now) })
	case next == end:
		e := effect{ends + quantity(outcome), durations, r.cutPreemption(), finishedTokens, r.tokens}
		w.account.enter(e, func() { r.EndAt(infermeter.Outcome(outcome), w.now) })
		r.stage = free
	case next == send:
		w.send(r, box)
	case next == prompt:
		r.promptTokens += size
		r.cachedTokens++
		w.account.enter(effect{count: cachedTokens, total: promptTokens, amount: size},
			func() { r.Prompt(int(r.promptTokens), int(r.cachedTokens)) })
	case r.stage == queued:
		w.account.enter(effect{sample: queueTimes}, func() { r.ScheduledAt(w.now) })
		r.stage = running
	case r.stage == preempted:
		w.account.enter(effect{sample: preemptedTimes}, func() { r.ResumedAt(w.now) })
		r.stage = running
	case next == preempt:
		w.account.enter(effect{count: preemptions}, func() { r.PreemptedAt(w.now) })
		r.stage = preempted
		r.wasSetAside = true
	default:
		e := effect{sample: outputGaps, total: tokens, amount: size}
		if r.tokens == 0 {
			e.sample = firstTokens
		}
		w.account.enter(e, func() { r.OutputAt(int(size), w.now) })
		r.tokens += size
		r.wasSetAside = false
	}
}

// record varies its amounts, so that an old record read in place of a new one shows in the totals.
func (w *worker) record(random uint32) {
	size := random/16%8 + 1
	w.now++
	switch kind := random % 16; {
	case kind < 4:
		w.account.enter(effect{total: events, amount: size}, func() { counters.WithLabelValues(model).Add(float64(size)) })
	case kind < 7:
		w.account.enter(effect{sample: observations}, func() { samples.Observe(float64(size) / 1000) })
	case kind < 9:
		w.account.enter(effect{total: tokens, amount: size}, func() { meter.Tokens(int(size)) })
	case kind < 10:
		w.account.enter(effect{count: invalid}, func() { counters.WithLabelValues(model).Add(-float64(size)) })
	default:
		w.advance(size, random/16/8)
	}
}

func (w *worker) work(index uint64) {
	const burst = 512
	// A meter that found no room promises nothing, except that its calls do no harm.
	w.account = &unheard[index]
	if own.recording != 0 {
		w.account = &own.accounts[index]
	}
	state := own.order.seed + index
	for call := uint64(1); call <= own.order.calls; call++ {
		state = state*6364136223846793005 + 1442695040888963407
		w.record(uint32(state >> 33))
		if own.order.pauseUs != 0 && call%burst == 0 {
			time.Sleep(time.Duration(own.order.pauseUs) * time.Microsecond)
		}
	}
}
