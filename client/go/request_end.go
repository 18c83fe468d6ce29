package infermeter

// The ways for a request to leave a process, and to come into the next.

import (
	"sync/atomic"
	"unsafe"

	"infermeter/internal/shm"
)

// withoutEscape hides a pointer from escape analysis. Older compilers think that sync/atomic keeps its pointers, and
// would put every Request on the heap. No stack can move while it is a number, since nothing is called meanwhile.
//
//go:nosplit
//go:norace
//go:nocheckptr
func withoutEscape(word *uint64) *uint64 {
	address := uintptr(unsafe.Pointer(word))
	return *(**uint64)(unsafe.Pointer(&address))
}

// leave moves an open request to the next state, and returns the one that it was in. Of goroutines that race to end
// it, only one finds it open. It works at level off too, or the request would be taken for abandoned.
func (r *Request) leave(next uint64) (was uint64) {
	if !r.shared().IsOpen() {
		return shm.RequestUntracked
	}
	state := withoutEscape(&r.data.State)
	if atomic.CompareAndSwapUint64(state, r.segment.ID(), next) {
		return r.segment.ID()
	}
	return atomic.LoadUint64(state)
}

// tryLeave is leave for a caller who thinks that the request is open.
func (r *Request) tryLeave(next uint64) bool {
	was := r.leave(next)
	return was != shm.RequestUntracked && r.checkOpen(was)
}

// emitLife writes a record that sums the request up, unless the level is off.
func (r *Request) emitLife(first uint64, t Time) (written bool) {
	d := &r.data
	sizes := shm.Pair(d.PromptTokens, d.OutputTokens)
	delays := shm.Pair(d.LongestGapUs, d.Preemptions)
	return r.segment.Active() &&
		r.segment.Emit(first, d.ID, d.BeginNs, d.ScheduledNs, d.FirstNs, d.LastNs, uint64(t), sizes, delays)
}

func (r *Request) countEnd(outcome Outcome, t Time) {
	counted := outcome
	if counted > Error {
		counted = Error
	}
	r.segment.Count(shm.RequestsEnded+shm.Tally(counted), 1)
	if !r.emitLife(shm.Argument(uint32(outcome))|shm.KindRequestEnd, t) {
		r.segment.Count(shm.SpillFinishedTokens, r.data.OutputTokens)
	}
}

// End ends it. A second end does not count, and is counted as a mistake.
func (r *Request) End(outcome Outcome) {
	r.EndAt(outcome, now(r.shared()))
}

// EndAt is End, at a given time.
func (r *Request) EndAt(outcome Outcome, t Time) {
	if r.tryLeave(shm.RequestEnded) {
		r.countEnd(outcome, t)
	}
}

// Close ends it as cancelled, unless it has ended or been sent. It is meant to be deferred.
func (r *Request) Close() {
	if was := r.leave(shm.RequestEnded); was != shm.RequestUntracked && was == r.segment.ID() {
		r.countEnd(Cancelled, now(r.segment))
	}
}

// Refuse ends it as its client's mistake, such as a prompt that is too long. That is an error, but one that no
// objective and no alert holds against the engine.
func (r *Request) Refuse() {
	r.RefuseAt(now(r.shared()))
}

// RefuseAt is Refuse, at a given time.
func (r *Request) RefuseAt(t Time) {
	if r.tryLeave(shm.RequestEnded) {
		r.segment.Count(shm.RequestsRefused, 1)
		r.countEnd(Error, t)
	}
}

// A Handoff is a request on its way to another process, which may be written in any language. It holds no id and
// no text.
type Handoff [unsafe.Sizeof(shm.SentRequest{})]byte

// Send says that it leaves this process, and returns the bytes for the next one. If they cannot be delivered, take
// the request back with Meter.Receive. It reads the kernel's coarse clocks, by system calls that cannot block.
func (r *Request) Send() Handoff {
	return r.SendAt(now(r.shared()))
}

// SendAt is Send, at a given time.
func (r *Request) SendAt(t Time) Handoff {
	sent := shm.SentRequest{State: shm.RequestUntracked}
	if r.tryLeave(shm.RequestSent) {
		r.segment.Count(shm.RequestsSent, 1)
		r.emitLife(shm.KindRequestSend, t)
		// All but the state, which a goroutine that lost a race to end it may be reading.
		const afterState = unsafe.Offsetof(sent.ID)
		copy((*Handoff)(unsafe.Pointer(&sent))[afterState:], (*Handoff)(unsafe.Pointer(&r.data))[afterState:])
		sent.State = shm.RequestSent
		sent.PreemptedAndClock = shm.ClockID() << 1
		sent.SinceNs = uint64(t)
		sent.Transfer = r.segment.ID() + sent.ID
	}
	return *(*Handoff)(unsafe.Pointer(&sent))
}

// Receive goes on with a request, from the bytes of its Handoff. Identify it again: its name does not travel. Bytes
// that are no Handoff are counted as a mistake, and give a request that counts only its tokens.
func (m *Meter) Receive(handoff []byte) Request {
	return m.ReceiveAt(handoff, m.Now())
}

// ReceiveAt is Receive, at a given time.
func (m *Meter) ReceiveAt(handoff []byte, t Time) (r Request) {
	s, d := m.shared(), &r.data
	r.segment = s
	if len(handoff) == len(Handoff{}) {
		copy((*Handoff)(unsafe.Pointer(d))[:], handoff)
	}
	state := d.State
	d.State = shm.RequestUntracked
	if !s.Active() || state == shm.RequestUntracked {
		return
	}
	if state != shm.RequestSent {
		s.Count(shm.InvalidReceive, 1)
		return
	}
	d.State = s.ID()
	d.ID = s.Count(shm.RequestsBegun, 1) | d.ID&shm.LaterLeg
	d.PreemptedAndClock &^= preemptedBit
	d.Preemptions = 0
	if d.PreemptedAndClock>>1 != shm.ClockID() {
		startLaterLeg(d, uint64(t))
	}
	sizes := shm.Pair(d.PromptTokens, d.OutputTokens)
	if !s.Emit(shm.KindRequestReceive, d.ID, d.BeginNs, d.ScheduledNs, d.FirstNs, d.LastNs, uint64(t), sizes, d.SinceNs,
		d.Transfer) {
		s.Count(shm.SpillReceived, 1)
	}
	return
}

// startLaterLeg is for a request whose times are from another clock, and mean nothing here. It has begun just now,
// or as long ago as it has been decoding, which keeps its time for each token true.
func startLaterLeg(d *shm.SentRequest, nowNs uint64) {
	var decodedNs uint64
	if d.OutputTokens != 0 {
		decodedNs = d.LastNs - d.FirstNs
	}
	d.ID |= shm.LaterLeg
	d.BeginNs = 0
	if decodedNs < nowNs {
		d.BeginNs = nowNs - decodedNs
	}
	if d.ScheduledNs != 0 {
		d.ScheduledNs = d.BeginNs
	}
	d.FirstNs = 0
	d.LastNs = 0
	if d.OutputTokens != 0 {
		d.FirstNs = d.BeginNs
		d.LastNs = nowNs
	}
	d.SinceNs = 0
}
