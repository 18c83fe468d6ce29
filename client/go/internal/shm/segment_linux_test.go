//go:build amd64 || arm64

package shm

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

func create(t *testing.T) *Segment {
	settings := Settings{Channel: fmt.Sprint("go-shm-test-", randomID()), level: 1, ringBytes: MinRingBytes, group: noGroup}
	s, err := Create(&settings, "m", nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.Close()
		os.Remove(fmt.Sprintf("%s/%s%s.%016x", directoryPath, namePrefix, settings.Channel, s.id))
	})
	return s
}

func (s *Segment) register(t *testing.T, kind uint8, number int) Ref {
	ref, err := s.Register(&Definition{Type: kind, Name: fmt.Sprintf("s%05d", number)})
	if err != nil {
		t.Fatal(err)
	}
	return ref
}

func TestTheRoomOfAPinnedEntryIsNotUsedAgain(t *testing.T) {
	s := create(t)
	stalled, free := s.register(t, TypeCounter, 0), s.register(t, TypeCounter, 1)
	s.pin(stalled)
	s.Remove(stalled)
	s.Remove(free)
	uses := map[uint32]int{}
	for number := 2; number < 3*reuseDelay; number++ {
		ref := s.register(t, TypeCounter, number)
		uses[ref.block()]++
		s.Remove(ref)
	}
	if uses[stalled.block()] != 0 || uses[free.block()] == 0 {
		t.Errorf("the pinned room was used %d times, and the other %d", uses[stalled.block()], uses[free.block()])
	}
}

func TestAGaugeThatIsWrittenWithoutAPinKeepsItsRoom(t *testing.T) {
	s := create(t)
	unpinned := map[uint32]bool{}
	for number := 0; number < 4*reuseDelay; number++ {
		ref := s.register(t, TypeGauge, number)
		if unpinned[ref.block()] {
			t.Fatalf("gauge %d has the room of one that was not pinned", number)
		}
		unpinned[ref.block()] = ref&gaugeIsPinned == 0
		s.Remove(ref)
	}
	if len(unpinned) != mostGaugesNotReused+reuseDelay+1 {
		t.Errorf("they took %d rooms", len(unpinned))
	}
}

func TestARefusalIsNamed(t *testing.T) {
	s := create(t)
	ref, _ := s.Register(&Definition{Type: TypeHistogram, Name: "wait", Help: "Help.", Bounds: []float64{2, 1}})
	s.header.Verdicts[2].Store(Pair(ref.block(), 3))
	if got := fmt.Sprint(s.Refusal()); !strings.HasPrefix(got, `the daemon refuses 3 series, such as "wait", because its`) {
		t.Error(got)
	}
}

func TestAHeldRingIsPassedOverAndNeverWaitedFor(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(16))
	s := create(t)
	const processor = 12
	for index := s.ownCount; index < s.count; index++ {
		if written, _ := s.writeFrom(processor, 0, KindTokens); !written || s.all[index].Head != 8 {
			t.Fatalf("ring %d was not the next to be written", index)
		}
		s.all[index].Busy = 1
	}
	if written, cause := s.writeFrom(processor, 0, KindTokens); written || cause != DroppedRingBusy {
		t.Errorf("with every ring held, it gave %v and %d", written, cause)
	}
}

func TestTheKernelTouchesPagesAndSaysWhenOneIsMissing(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "short"))
	if err != nil || file.Truncate(grain) != nil {
		t.Fatal(err)
	}
	defer file.Close()
	memory, err := syscall.Mmap(int(file.Fd()), 0, 2*grain, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Munmap(memory)
	if !touchFromKernel(memory[:grain]) || touchFromKernel(memory) {
		t.Error("it does not tell pages that can be had from those that cannot")
	}
}
