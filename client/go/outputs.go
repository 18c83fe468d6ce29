package infermeter

import "infermeter/internal/shm"

// An Output is what one request got from a step.
type Output struct {
	Request *Request // or nil, for tokens that belong to none
	Tokens  int      // 0 is no output
}

// Most of a step's outputs are alike, so a record lists each set of like ones once. The last two keep a record's
// tokens below shm.MaxCount.
const (
	openSets      = 8
	recordSets    = 32
	outputsAtOnce = 1 << 15
	setTokens     = 1 << 15
)

type outputSet struct {
	previousNs uint64
	tokens     uint32
	size       uint32
}

type outputSets struct {
	segment *shm.Segment
	open    [openSets]outputSet // by tokens: the set that last took one

	// The record: the outputs' time, and the sets that are closed.
	words         [1 + 2*recordSets]uint64
	closed        int
	calls, tokens uint32
}

func (s *outputSets) add(previousNs uint64, tokens uint32) {
	set := &s.open[tokens%openSets]
	if set.previousNs != previousNs || set.tokens != tokens {
		s.close(set)
		*set = outputSet{previousNs, tokens, 0}
	}
	set.size++
}

func (s *outputSets) close(set *outputSet) {
	if set.size == 0 {
		return
	}
	if s.closed == recordSets {
		s.write()
	}
	s.words[1+2*s.closed] = set.previousNs
	s.words[2+2*s.closed] = shm.Pair(set.tokens, set.size)
	s.closed++
	s.calls += set.size
	s.tokens += set.tokens * set.size
}

func (s *outputSets) write() {
	if s.closed > 0 && !s.segment.EmitCalls(s.calls, shm.KindOutputs, s.words[:1+2*s.closed]) {
		s.segment.Count(shm.SpillGeneratedTokens, s.tokens)
	}
	s.closed, s.calls, s.tokens = 0, 0, 0
}

// OutputAll records a whole step's outputs. They give the figures that Request.Output would for each.
func (m *Meter) OutputAll(outputs []Output) {
	t := m.Now()
	// A meter that is off gives no time, and a request's own may be on.
	for i := 0; t == 0 && i < len(outputs); i++ {
		if r := outputs[i].Request; r != nil {
			t = now(r.segment)
		}
	}
	m.OutputAllAt(outputs, t)
}

// OutputAllAt is OutputAll, at a given time.
func (m *Meter) OutputAllAt(outputs []Output, t Time) {
	for len(outputs) > outputsAtOnce {
		m.OutputAllAt(outputs[:outputsAtOnce], t)
		outputs = outputs[outputsAtOnce:]
	}
	segment := m.shared()
	isActive := segment.Active()
	sets := outputSets{segment: segment}
	sets.words[0] = uint64(t)
	for _, output := range outputs {
		switch r := output.Request; {
		case output.Tokens == 0:
		case r == nil:
			m.Tokens(output.Tokens)
		case isActive && r.segment == segment && r.data.State == segment.ID() && r.data.OutputTokens != 0 &&
			output.Tokens > 0 && output.Tokens <= setTokens:
			sets.add(r.noteLaterOutput(uint32(output.Tokens), uint64(t)), uint32(output.Tokens))
		default:
			r.OutputAt(output.Tokens, t)
		}
	}
	for i := range sets.open {
		sets.close(&sets.open[i])
	}
	sets.write()
}
