//go:build amd64 || arm64

package shm

// Making the segment, and letting it go.

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"
)

const (
	directoryPath = "/dev/shm"
	namePrefix    = "infermeter."
	madvDontDump  = 16
)

// Create makes a segment for a model. One that has no room for a ring comes with an error, and still takes totals
// and gauges.
func Create(settings *Settings, model string, labels []string) (*Segment, error) {
	producer := Definition{Type: TypeProducer, Name: model, Help: settings.labels, Labels: labels}
	definition, err := producer.encode()
	if err != nil {
		return nil, fmt.Errorf("the model, with INFERMETER_LABELS as its help, is refused: %w", err)
	}
	directory, err := os.Open(directoryPath)
	if err != nil {
		return nil, err
	}
	defer directory.Close()
	discarded := sweep(directory, settings.Channel)
	ringBytes := chooseRingBytes(settings.ringBytes)
	s, err := createMapped(int(directory.Fd()), settings, ringBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot make a segment in %s: %w", directoryPath, err)
	}
	s.describe(ringBytes)
	s.addRings(ringBytes)
	s.dictionary.start(grain)
	s.addEntry(definition, false) // the first grain holds the largest
	s.header.Level.Store(settings.level)
	s.header.Tally[Discarded].Store(discarded)
	if settings.Ignored != nil {
		s.Count(BadSetting, 1)
	}
	// Pairs with the daemon's acquire: it reads nothing else until it sees this.
	s.header.Signature.Store(Signature)
	if s.count == 0 {
		return s, fmt.Errorf("there is no room in %s for a ring, so samples are dropped: %w", directoryPath, syscall.ENOSPC)
	}
	return s, nil
}

func createMapped(directory int, settings *Settings, ringBytes uint32) (*Segment, error) {
	id, name, file, err := createLocked(directory, settings.Channel)
	if err != nil {
		return nil, err
	}
	// The mapping alone will hold the lock, so that no child can prolong it.
	defer syscall.Close(file)
	memory, err := mapFile(file, settings.group, ringOffset(ringBytes, MaxRings))
	if err != nil {
		syscall.Unlinkat(directory, name)
		return nil, err
	}
	return &Segment{header: (*Header)(unsafe.Pointer(&memory[0])), id: id, memory: memory}, nil
}

func randomID() uint64 {
	var bytes [8]byte
	if _, err := rand.Read(bytes[:]); err != nil {
		return uint64(time.Now().UnixNano())
	}
	return binary.LittleEndian.Uint64(bytes[:])
}

// createLocked makes an empty file. A sweeper may take it for a dead one before it is locked, so the lock counts only
// if the file still has its name.
func createLocked(directory int, channel string) (id uint64, name string, file int, err error) {
	for attempt := 0; attempt < 16; attempt++ {
		id = randomID()
		name = fmt.Sprintf("%s%s.%016x", namePrefix, channel, id)
		file, err = syscall.Openat(directory, name, syscall.O_RDWR|syscall.O_CREAT|syscall.O_EXCL|syscall.O_CLOEXEC, 0o600)
		if err != nil {
			return 0, "", 0, err
		}
		var status syscall.Stat_t
		if tryLock(file, syscall.F_WRLCK) && syscall.Fstat(file, &status) == nil && status.Nlink != 0 {
			return id, name, file, nil
		}
		syscall.Unlinkat(directory, name) // where locks do not work, no sweeper could
		syscall.Close(file)
	}
	return 0, "", 0, fmt.Errorf("the kernel refuses open-file-description locks, as gVisor may: %w", syscall.ENOLCK)
}

// sizeFile gives the file its group, its mode and, last, its size.
func sizeFile(file int, group uint32, bytes int) error {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit) == nil && limit.Cur < uint64(bytes) {
		return syscall.EFBIG // or the host would get SIGXFSZ
	}
	var mode uint32 = 0o600
	if group != noGroup && syscall.Fchown(file, -1, int(group)) == nil {
		mode = 0o660
	}
	if err := syscall.Fchmod(file, mode); err != nil {
		return err
	}
	return syscall.Ftruncate(file, int64(bytes))
}

// mapFile leaves all but the first grain PROT_NONE, which keeps a host's mlockall from filling it in.
func mapFile(file int, group uint32, bytes int) ([]byte, error) {
	if err := sizeFile(file, group, bytes); err != nil {
		return nil, err
	}
	memory, err := syscall.Mmap(file, 0, bytes, syscall.PROT_NONE, syscall.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	if err = syscall.Madvise(memory, syscall.MADV_DONTFORK); err == nil {
		err = syscall.Madvise(memory, madvDontDump)
	}
	if err == nil && !reserve(memory[:grain], leaveSixteenth) {
		err = syscall.ENOSPC
	}
	if err != nil {
		syscall.Munmap(memory)
		return nil, err
	}
	return memory, nil
}

func (s *Segment) describe(ringBytes uint32) {
	header := s.header
	header.OpenedNs = Now()
	header.OpenedUnixNs = uint64(time.Now().UnixNano())
	var namespace syscall.Stat_t
	if syscall.Stat("/proc/self/ns/time", &namespace) == nil {
		header.TimeNamespace = namespace.Ino
	}
	header.Pid = uint32(os.Getpid())
	header.RingBytes = ringBytes
	header.RingsOffset = MaxDictionaryEnd
	header.RingStride = roundUp(ringBytes + RingOverhead)
	syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_NAME, uintptr(unsafe.Pointer(&header.Command)), 0)
}

func ringOffset(ringBytes uint32, index uint) int {
	return MaxDictionaryEnd + int(index)*int(roundUp(ringBytes+RingOverhead))
}

// addRings takes them all now, so that no record has to enter the kernel.
func (s *Segment) addRings(ringBytes uint32) {
	processors := uint(runtime.GOMAXPROCS(0))
	for ; s.count < ringsWanted(processors); s.count++ {
		start := ringOffset(ringBytes, s.count)
		if !reserve(s.memory[start:start+int(ringBytes)+RingOverhead], leaveQuarter) {
			break
		}
		s.all[s.count] = (*Ring)(s.at(uintptr(start)))
	}
	s.header.RingCount = uint32(s.count)
	s.mask = uint64(ringBytes) - 1
	s.assign(processors)
}

// growDictionary makes room for the dictionary to end there.
func (s *Segment) growDictionary(end uint32) bool {
	d := &s.dictionary
	needed := roundUp(end)
	if needed <= d.reservedBytes {
		return true
	}
	if end > MaxDictionaryEnd || !reserve(s.memory[d.reservedBytes:needed], leaveSixteenth) {
		return false
	}
	d.reservedBytes = needed
	return true
}

// detach maps private pages over the segment, which releases the lock and the shared pages. The addresses stay
// valid, since other goroutines may be in the middle of a record.
func (s *Segment) detach() {
	const usable = syscall.PROT_READ | syscall.PROT_WRITE
	ringsEnd := ringOffset(uint32(s.mask+1), s.count)
	mapPrivate(s.memory[:s.dictionary.reservedBytes], usable)
	mapPrivate(s.memory[s.dictionary.reservedBytes:MaxDictionaryEnd], syscall.PROT_NONE)
	mapPrivate(s.memory[MaxDictionaryEnd:ringsEnd], usable)
	mapPrivate(s.memory[ringsEnd:], syscall.PROT_NONE)
}

func mapPrivate(part []byte, protection uintptr) {
	const flags = syscall.MAP_PRIVATE | syscall.MAP_ANONYMOUS | syscall.MAP_NORESERVE | syscall.MAP_FIXED
	if len(part) != 0 {
		syscall.Syscall6(syscall.SYS_MMAP, uintptr(unsafe.Pointer(&part[0])), uintptr(len(part)), protection, flags,
			^uintptr(0), 0)
	}
}

func groupOf(path string) uint32 {
	var status syscall.Stat_t
	if syscall.Stat(path, &status) != nil {
		return noGroup
	}
	return status.Gid
}
