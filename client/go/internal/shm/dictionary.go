package shm

import (
	"encoding/binary"
	"fmt"
	"sync"
	"syscall"
	"unsafe"
)

// A removed entry waits behind this many others of its size before its room is used again, which gives the daemon
// time to drain the records that name it.
const reuseDelay = 256

// Pinning would make setting a gauge several times slower, so most gauges are written without a pin, and their room
// is never used again. Once a host has removed this many, its new gauges are pinned, and give their room back.
const mostGaugesNotReused = 256

// ErrDictionaryFull refuses a series for lack of room.
var ErrDictionaryFull = fmt.Errorf("there is no room in /dev/shm, or the dictionary of series is full: %w", syscall.ENOSPC)

// dictionary is our own account of the entries, so that nothing is decided by bytes that others can write.
type dictionary struct {
	lock            sync.Mutex // for all the slow paths
	isClosed        bool
	end             uint32
	reservedBytes   uint32
	firstTag        uint32
	refs            map[string]Ref // of the live entries, by definition
	definitions     map[Ref]string
	removed         map[int][]Ref // by the length of their definitions, oldest first
	gaugesNotReused int
}

func (d *dictionary) start(reservedBytes uint32) {
	d.end = HeaderBytes
	d.reservedBytes = reservedBytes
	d.firstTag = uint32(Now())<<8 | StateLive // arbitrary
	d.refs = map[string]Ref{}
	d.definitions = map[Ref]string{}
	d.removed = map[int][]Ref{}
}

// Register finds or adds a series. A closed segment gives 0, and no error.
func (s *Segment) Register(wanted *Definition) (Ref, error) {
	definition, err := wanted.encode()
	if err != nil {
		s.Count(RefusedArgument, 1)
		return 0, err
	}
	d := &s.dictionary
	d.lock.Lock()
	defer d.lock.Unlock()
	if ref, isKnown := d.refs[definition]; isKnown || d.isClosed {
		return ref, nil
	}
	ref := s.addEntry(definition, wanted.StartsAtZero)
	if ref == 0 {
		s.Count(RefusedNoRoom, 1)
		return 0, ErrDictionaryFull
	}
	if wanted.Type == TypeGauge && wanted.GaugeMode == 0 {
		ref |= gaugeIsTimed
	}
	if wanted.Type == TypeGauge && d.gaugesNotReused >= mostGaugesNotReused {
		ref |= gaugeIsPinned
	}
	d.refs[definition] = ref
	d.definitions[ref] = definition
	return ref, nil
}

// addEntry returns 0 for lack of room.
//
// Each of its additions pairs with the daemon's acquire, which follows that of the rings' heads. So the daemon knows
// the entry of every record that it drains.
func (s *Segment) addEntry(definition string, startsAtZero bool) Ref {
	d := &s.dictionary
	if old := s.takeRemoved(len(definition)); old != 0 {
		tag := old.tag(StateLive) + 1<<8
		writeEntry(s.entry(old.block()), definition, tag, startsAtZero)
		s.header.DictionaryEdits.Add(1)
		return makeRef(old.block(), tag)
	}
	block := d.end / BlockBytes
	bytes := uint32(definitionOffset) + uint32(len(definition))
	if !s.growDictionary(d.end + bytes) {
		return 0
	}
	writeEntry(s.entry(block), definition, d.firstTag, startsAtZero)
	d.end += bytes
	s.header.DictionaryEnd.Store(d.end)
	return makeRef(block, d.firstTag)
}

// takeRemoved returns an entry that has waited long enough for its room to be used again, or 0.
func (s *Segment) takeRemoved(length int) Ref {
	removed := s.dictionary.removed
	for len(removed[length]) > reuseDelay {
		oldest := removed[length][0]
		removed[length] = removed[length][1:]
		entry := s.entry(oldest.block())
		// The daemon empties the cells of removed entries too. From here on, it no longer knows this one.
		entry.Tag.Store(0)
		// Pairs with a pin, ours or the daemon's. One who has stalled in the middle of a change keeps the room.
		if entry.Pins.Add(0) == 0 {
			return oldest
		}
	}
	return 0
}

// writeEntry writes all but the pins, which a holder of an old reference may be changing. The tag must be 0.
func writeEntry(entry *Entry, definition string, tag uint32, startsAtZero bool) {
	var stamp uint64
	if startsAtZero {
		stamp = 1
	}
	// These pair with the daemon's acquire after it reads: if it saw any new byte, it finds the tag changed.
	release64(&entry.Value, 0)
	release64(&entry.Stamp, stamp)
	for at := 0; at < len(definition); at += 8 {
		word := (*uint64)(unsafe.Add(unsafe.Pointer(&entry.Blocks), at))
		release64(word, binary.LittleEndian.Uint64([]byte(definition[at:at+8])))
	}
	// Pairs with the daemon's acquire of the tag: it then reads the whole definition.
	entry.Tag.Store(tag)
}

// Remove takes a series away. Removing it twice is harmless.
func (s *Segment) Remove(series Ref) {
	if s == nil {
		return
	}
	d := &s.dictionary
	d.lock.Lock()
	defer d.lock.Unlock()
	definition, isLive := d.definitions[series]
	if !isLive {
		return
	}
	delete(d.definitions, series)
	delete(d.refs, definition)
	// These pair with the daemon's acquires of the edits and then the tag: it misses neither the removal nor what
	// we put in the cell before it.
	s.entry(series.block()).Tag.Store(series.tag(StateRemoved))
	s.header.DictionaryEdits.Add(1)

	isGauge := definition[unsafe.Offsetof(Entry{}.Type)-definitionOffset] == TypeGauge
	if isGauge && series&gaugeIsPinned == 0 {
		d.gaugesNotReused++
	} else {
		d.removed[len(definition)] = append(d.removed[len(definition)], series)
	}
}

// Close lets the daemon finish with the segment. Calls that are made afterwards do nothing.
func (s *Segment) Close() {
	if s == nil {
		return
	}
	d := &s.dictionary
	d.lock.Lock()
	defer d.lock.Unlock()
	if d.isClosed {
		return
	}
	d.isClosed = true
	d.refs = nil
	d.definitions = nil
	d.removed = nil
	// Pairs with the daemon's acquire: when it sees the close, it sees this goroutine's last records.
	s.header.Closed.Store(1)
	s.detach()
}
