// Package shm writes one producer's segment. The headers in shm_protocol and docs/writing-a-client.md specify it.
package shm

import "sync/atomic"

// The segment's shape.
const (
	Signature        = 0x544d4649 | 1<<32 | 3<<48
	HeaderBytes      = 4096
	MaxDictionaryEnd = 64 << 20
	MaxRings         = 128
	MinRingBytes     = 4096
	MaxRingBytes     = 256 << 20
	RingOverhead     = 4096
	BlockBytes       = 64
)

// Limits on what a producer writes.
const (
	MaxChannel     = 64
	MaxBounds      = 256
	MaxLabels      = 64
	MaxNameBytes   = 1024
	MaxHelpBytes   = 4096
	MaxLabelBytes  = 4096
	MaxCount       = 0x7fffffff
	MaxRecordWords = 255
	MaxIDBytes     = 128
)

// Kinds of record.
const (
	KindAdd            = 1
	KindObserve        = 2
	KindObserveMany    = 3
	KindTokens         = 5
	KindRequestBegin   = 8
	KindRequestAdmit   = 9
	KindRequestFirst   = 10
	KindRequestOutput  = 11
	KindRequestEnd     = 12
	KindRequestName    = 17
	KindRequestPrompt  = 18
	KindRequestPreempt = 19
	KindRequestResume  = 20
	KindRequestSend    = 21
	KindRequestReceive = 22
	KindObserveAll     = 27
	KindOutputs        = 28
	KindExemplar       = 30
)

// Types of entry.
const (
	TypeProducer  = 1
	TypeCounter   = 2
	TypeGauge     = 3
	TypeHistogram = 4
	TypeSummary   = 5
)

// The states in an entry's tag.
const (
	StateLive    = 1
	StateRemoved = 2
)

// A Tally is the place of a count in the header.
type Tally uint8

// The tallies.
const (
	RequestsBegun        Tally = 0
	RequestsEnded        Tally = 1 // the first of one for each outcome
	RequestsSent         Tally = 6
	RequestsRefused      Tally = 7
	SpillGeneratedTokens Tally = 8
	SpillPromptTokens    Tally = 9
	SpillFinishedTokens  Tally = 10
	SpillCachedTokens    Tally = 17
	SpillPreemptions     Tally = 18
	SpillReceived        Tally = 19
	Spilled              Tally = 24
	DroppedRingFull      Tally = 25
	DroppedRingBusy      Tally = 26
	DroppedNoRing        Tally = 27
	InvalidValue         Tally = 40
	InvalidHandle        Tally = 41
	InvalidOrder         Tally = 42
	InvalidEnded         Tally = 43
	InvalidForeign       Tally = 47
	InvalidResume        Tally = 48
	InvalidReceive       Tally = 49
	RefusedArgument      Tally = 56
	RefusedNoRoom        Tally = 57
	BadSetting           Tally = 58
	Discarded            Tally = 59
	ExemplarsDropped     Tally = 61
	ExemplarsRefused     Tally = 62
)

// Header is the start of struct imshm_header.
type Header struct {
	Signature       atomic.Uint64
	OpenedNs        uint64
	OpenedUnixNs    uint64
	TimeNamespace   uint64
	Pid             uint32
	RingBytes       uint32
	RingsOffset     uint32
	RingStride      uint32
	Command         [16]byte
	Level           atomic.Uint32
	_               [60]byte
	DictionaryEnd   atomic.Uint32
	DictionaryEdits atomic.Uint32
	RingCount       uint32
	Closed          atomic.Uint32
	_               [368]byte
	Tally           [64]atomic.Uint64
	TallyTaken      [64]uint64
	_               [32]uint64
	Verdicts        [288]atomic.Uint64
}

// Entry is struct imshm_entry.
type Entry struct {
	Value      uint64
	Stamp      uint64
	Tag        atomic.Uint32
	Pins       atomic.Uint32
	Blocks     uint16
	Type       uint8
	GaugeMode  uint8
	BoundCount uint16
	LabelCount uint16
	TextBytes  uint16
	_          [14]byte
}

// Ring is struct imshm_ring. Its data follows it.
type Ring struct {
	Head  uint64
	Limit uint64
	Busy  uint32
	_     [108]byte
	Tail  atomic.Uint64
	_     [120]byte
}

// SentRequest is the bytes of a request, as they pass from one process to the next.
type SentRequest struct {
	State               uint64
	ID                  uint64
	BeginNs             uint64
	ScheduledNs         uint64
	FirstNs             uint64
	LastNs              uint64
	PromptTokens        uint32
	OutputTokens        uint32
	WasScheduled        uint32
	LongestGapUs        uint32
	Preemptions         uint32
	CountedPromptTokens uint32
	CountedCachedTokens uint32
	PreemptedAndClock   uint32 // 1 if it is preempted | the id of the clock that it was sent on << 1
	SinceNs             uint64 // when it was preempted or sent
	Transfer            uint64
}

// A request's states, but for open, which is its segment's id.
const (
	RequestUntracked = 1 // it began at level off
	RequestEnded     = 2
	RequestSent      = 3
)

// LaterLeg is set in the id of a request that came from another clock.
const LaterLeg uint64 = 1 << 63

// Argument places a count in a record's first word.
func Argument(count uint32) uint64 {
	return uint64(count) << 16
}

// Pair makes one word of two counts.
func Pair(low, high uint32) uint64 {
	return uint64(low) | uint64(high)<<32
}

// A Ref names one life of one entry, and is laid out to be a record's first word. It is never 0.
type Ref uint64

func makeRef(block, tag uint32) Ref {
	return Ref(tag>>8)<<40 | Ref(block)<<16
}

func (r Ref) block() uint32 {
	return uint32(r>>16) & 0xffffff
}

func (r Ref) tag(state uint32) uint32 {
	return uint32(r>>40)<<8 | state
}
