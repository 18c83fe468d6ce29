package shm

import (
	"fmt"
	"strings"
	"syscall"
	"unsafe"
)

// In the order of the header's verdicts.
var refusals = [...]struct {
	why   string
	errno syscall.Errno
}{
	{"its name is taken, by a series of another type or mode or by the daemon", syscall.EEXIST},
	{"it is at a limit on series", syscall.EDQUOT},
	{"its name, labels or buckets are malformed", syscall.EINVAL},
}

// Refusal says why the daemon refuses some live series, or is nil.
func (s *Segment) Refusal() error {
	for i := 0; s != nil && i < len(refusals); i++ {
		verdict := s.header.Verdicts[i].Load()
		if count := verdict >> 32; count != 0 {
			return fmt.Errorf("the daemon refuses %d series, such as %.100q, because %s: %w", count,
				s.nameAt(uint32(verdict)), refusals[i].why, refusals[i].errno)
		}
	}
	return nil
}

// nameAt returns the name of the live series at a block, if there is one.
func (s *Segment) nameAt(block uint32) string {
	d := &s.dictionary
	d.lock.Lock()
	defer d.lock.Unlock()
	for ref, definition := range d.definitions {
		if ref.block() == block {
			var entry Entry
			fixed := (*[unsafe.Sizeof(entry)]byte)(unsafe.Pointer(&entry))[definitionOffset:]
			rest := definition[copy(fixed, definition):]
			name, _, _ := strings.Cut(rest[8*int(entry.BoundCount):], "\x00")
			return name
		}
	}
	return ""
}
