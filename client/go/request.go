package infermeter

import (
	"math"
	"sync/atomic"
	"unsafe"

	"infermeter/internal/shm"
)

// An Outcome is how a request ended.
type Outcome uint32

// The outcomes. Any other counts as an error.
const (
	Completed Outcome = iota
	Length            // completed at its token limit
	Cancelled
	Timeout
	Error
)

// A Request is one request's life: begun, scheduled, any number of outputs, and ended.
//
// One goroutine at a time may work on it, except that several may race to end it. It must not be copied, which
// go vet checks. With a full ring its samples drop, while its tokens and its outcome are kept.
//
// Each method that reads the clock has a twin that takes a Time, so that one reading can serve many requests.
type Request struct {
	_       [0]atomic.Uint64 // for go vet, and to align the state
	segment *shm.Segment
	data    shm.SentRequest
}

// BeginRequest says that a request has arrived. One that never ends is abandoned when the process does.
func (m *Meter) BeginRequest(promptTokens int) Request {
	return m.BeginRequestAt(promptTokens, m.Now())
}

// BeginRequestAt is BeginRequest, at a given time.
func (m *Meter) BeginRequestAt(promptTokens int, t Time) (r Request) {
	s := m.shared()
	r.segment = s
	r.data.State = shm.RequestUntracked
	if !s.Active() {
		return
	}
	d := &r.data
	d.State = s.ID()
	d.ID = s.Count(shm.RequestsBegun, 1)
	d.BeginNs = uint64(t)
	d.PromptTokens = toCount(promptTokens)
	if !s.Emit(shm.Argument(d.PromptTokens)|shm.KindRequestBegin, d.ID, d.BeginNs) && isCount(promptTokens) {
		s.Count(shm.SpillPromptTokens, d.PromptTokens)
	}
	return
}

func (r *Request) shared() *shm.Segment {
	if r == nil {
		return nil
	}
	return r.segment
}

// checkOpen counts a call on a request that is over as a mistake. One begun at level off is passed over in silence.
func (r *Request) checkOpen(state uint64) bool {
	switch state {
	case r.segment.ID():
		return true
	case shm.RequestEnded:
		r.segment.Count(shm.InvalidEnded, 1)
	case shm.RequestSent:
		r.segment.Count(shm.InvalidForeign, 1)
	}
	return false
}

func (r *Request) isRecording() bool {
	return r.shared().Active() && r.checkOpen(r.data.State)
}

// Identify names it. The id is the one that its client sees: any text, cut after 128 bytes. The traceparent is the
// value of that HTTP header. An empty one leaves either as it was.
func (r *Request) Identify(id, traceparent string) {
	// The length of a traceparent of version 00, and the byte after it, which a later version may have.
	const traceparentBytes = 56
	const textWords = (shm.MaxIDBytes + traceparentBytes + 2 + 7) / 8
	if !r.isRecording() {
		return
	}
	words := [1 + textWords]uint64{r.data.ID}
	text := (*[8 * textWords]byte)(unsafe.Pointer(&words[1]))[:0]
	text, isWhole := shm.AppendText(text, id, shm.MaxIDBytes+1)
	text, _ = shm.AppendText(text, traceparent, traceparentBytes+1)
	var first uint64 = shm.KindRequestName
	if !isWhole {
		first |= shm.Argument(1)
	}
	r.segment.Emit(first, words[:1+(len(text)+7)/8]...)
}

// raiseTo raises what has been counted to a total, and returns by how much.
func raiseTo(counted *uint32, total uint32) uint32 {
	if total <= *counted {
		return 0
	}
	excess := total - *counted
	*counted = total
	return excess
}

// Prompt gives the prompt's size, and how much of it a cache held, when they are learnt late. No token counts twice.
func (r *Request) Prompt(promptTokens, cachedTokens int) {
	if !r.isRecording() {
		return
	}
	s, d := r.segment, &r.data
	if !isCount(promptTokens) || !isCount(cachedTokens) || cachedTokens > promptTokens {
		s.Count(shm.InvalidValue, 1)
		return
	}
	if d.PromptTokens <= shm.MaxCount {
		raiseTo(&d.CountedPromptTokens, d.PromptTokens) // its begin counted those
	}
	d.PromptTokens = uint32(promptTokens)
	newPrompt := raiseTo(&d.CountedPromptTokens, uint32(promptTokens))
	newCached := raiseTo(&d.CountedCachedTokens, uint32(cachedTokens))
	sizes := shm.Pair(uint32(promptTokens), uint32(cachedTokens))
	if !s.Emit(shm.KindRequestPrompt, d.ID, sizes, shm.Pair(newPrompt, newCached)) {
		s.Count(shm.SpillPromptTokens, newPrompt)
		s.Count(shm.SpillCachedTokens, newCached)
	}
}

// Scheduled says that it has left the queue. Only the first time counts, so call it after a preemption too.
func (r *Request) Scheduled() {
	r.ScheduledAt(now(r.shared()))
}

// ScheduledAt is Scheduled, at a given time.
func (r *Request) ScheduledAt(t Time) {
	if r == nil {
		return
	}
	s, d := r.segment, &r.data
	isFirst := r.isRecording() && d.WasScheduled == 0
	d.WasScheduled = 1
	switch {
	case !isFirst:
	case d.OutputTokens != 0:
		s.Count(shm.InvalidOrder, 1)
	default:
		d.ScheduledNs = uint64(t)
		s.Emit(shm.KindRequestAdmit, d.ID, d.BeginNs, d.ScheduledNs)
	}
}

// Output says that it has produced that many tokens at once. They count as generated tokens too.
func (r *Request) Output(tokens int) {
	r.OutputAt(tokens, now(r.shared()))
}

// OutputAt is Output, at a given time.
func (r *Request) OutputAt(tokens int, t Time) {
	if r == nil {
		return
	}
	s, d := r.segment, &r.data
	switch {
	case !s.Active():
		// If the level rises, no interval may span this output.
		d.BeginNs = 0
		d.LastNs = 0
	case d.State == shm.RequestEnded:
		s.Count(shm.InvalidEnded, 1)
	case d.State != s.ID() || tokens == 0 || !isCount(tokens):
		s.Tokens(toCount(tokens))
	case !r.emitOutput(uint32(tokens), uint64(t)):
		s.Count(shm.SpillGeneratedTokens, uint32(tokens))
	}
}

func (r *Request) emitOutput(tokens uint32, nowNs uint64) (written bool) {
	d := &r.data
	if d.OutputTokens != 0 {
		return r.segment.Emit(shm.Argument(tokens)|shm.KindRequestOutput, r.noteLaterOutput(tokens, nowNs), nowNs)
	}
	d.OutputTokens = tokens
	d.FirstNs = nowNs
	d.LastNs = nowNs
	return r.segment.Emit(shm.Argument(tokens)|shm.KindRequestFirst, d.ID, d.BeginNs, d.ScheduledNs, nowNs)
}

func (r *Request) noteLaterOutput(tokens uint32, nowNs uint64) (previousNs uint64) {
	d := &r.data
	previousNs = d.LastNs
	d.OutputTokens += tokens
	d.LastNs = nowNs
	gapUs := (nowNs - previousNs) / 1000
	if gapUs > math.MaxUint32 {
		gapUs = math.MaxUint32
	}
	raiseTo(&d.LongestGapUs, uint32(gapUs))
	return previousNs
}

const preemptedBit = 1

// Preempted says that the scheduler has set it aside. It stays open, and may resume, be sent or end.
func (r *Request) Preempted() {
	r.PreemptedAt(now(r.shared()))
}

// PreemptedAt is Preempted, at a given time.
func (r *Request) PreemptedAt(t Time) {
	if r == nil {
		return
	}
	s, d := r.segment, &r.data
	wasPreempted := d.PreemptedAndClock&preemptedBit != 0
	d.PreemptedAndClock |= preemptedBit
	switch {
	case !r.isRecording():
		// If the level rises, its resume is no mistake, and its wait is not taken for service.
		if !wasPreempted {
			d.Preemptions++
		}
		d.SinceNs = 0
	case wasPreempted && d.LastNs <= d.SinceNs: // an output since shows that it has run again, though nobody said so
		s.Count(shm.InvalidResume, 1)
	default:
		d.SinceNs = uint64(t)
		d.Preemptions++
		if !s.Emit(shm.Argument(d.Preemptions)|shm.KindRequestPreempt, d.ID, d.SinceNs) {
			s.Count(shm.SpillPreemptions, 1)
		}
	}
}

// Resumed says that it runs again after a preemption.
func (r *Request) Resumed() {
	r.ResumedAt(now(r.shared()))
}

// ResumedAt is Resumed, at a given time.
func (r *Request) ResumedAt(t Time) {
	if r == nil {
		return
	}
	s, d := r.segment, &r.data
	wasPreempted := d.PreemptedAndClock&preemptedBit != 0
	d.PreemptedAndClock &^= preemptedBit
	switch {
	case !r.isRecording():
	case wasPreempted:
		s.Emit(shm.Argument(d.Preemptions)|shm.KindRequestResume, d.ID, d.SinceNs, uint64(t))
	default:
		s.Count(shm.InvalidResume, 1)
	}
}
