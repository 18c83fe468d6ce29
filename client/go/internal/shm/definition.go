package shm

import (
	"encoding/binary"
	"fmt"
	"math"
	"syscall"
	"unsafe"
)

// A Definition says what a series is. The client checks its lengths, and the daemon judges the rest.
type Definition struct {
	Type      uint8
	GaugeMode uint8
	Name      string
	Help      string
	Labels    []string // keys and values in turn
	Bounds    []float64

	// StartsAtZero has a new gauge show 0, which loses to any producer's write, instead of being absent.
	StartsAtZero bool
}

// definitionOffset is where an entry's cell and tag end, and its definition starts.
const definitionOffset = unsafe.Offsetof(Entry{}.Blocks)

func tooLong(what string, most int) error {
	return fmt.Errorf("it has over %d %s: %w", most, what, syscall.E2BIG)
}

func (d *Definition) appendTexts(entry []byte) ([]byte, error) {
	entry, fits := AppendText(entry, d.Name, MaxNameBytes+1)
	if !fits {
		return nil, tooLong("bytes of name", MaxNameBytes)
	}
	if entry, fits = AppendText(entry, d.Help, MaxHelpBytes+1); !fits {
		return nil, tooLong("bytes of help", MaxHelpBytes)
	}
	labelsStart := len(entry)
	for ended, text := range d.Labels {
		taken := len(entry) - labelsStart - ended // the NULs do not count
		if entry, fits = AppendText(entry, text, MaxLabelBytes-taken+1); !fits {
			return nil, tooLong("bytes of labels", MaxLabelBytes)
		}
	}
	return entry, nil
}

// encode returns the entry's bytes from definitionOffset to its end.
func (d *Definition) encode() (string, error) {
	if len(d.Bounds) > MaxBounds {
		return "", tooLong("buckets", MaxBounds)
	}
	if len(d.Labels) > 2*MaxLabels {
		return "", tooLong("labels", MaxLabels)
	}
	var fixed Entry
	entry := make([]byte, unsafe.Sizeof(fixed), 4*BlockBytes)
	for _, bound := range d.Bounds {
		entry = binary.LittleEndian.AppendUint64(entry, math.Float64bits(bound))
	}
	textStart := len(entry)
	entry, err := d.appendTexts(entry)
	if err != nil {
		return "", err
	}
	fixed.Blocks = uint16((len(entry) + BlockBytes - 1) / BlockBytes)
	fixed.Type = d.Type
	fixed.GaugeMode = d.GaugeMode
	fixed.BoundCount = uint16(len(d.Bounds))
	fixed.LabelCount = uint16(len(d.Labels) / 2)
	fixed.TextBytes = uint16(len(entry) - textStart)
	copy(entry, (*[unsafe.Sizeof(fixed)]byte)(unsafe.Pointer(&fixed))[:])
	entry = append(entry, make([]byte, int(fixed.Blocks)*BlockBytes-len(entry))...)
	return string(entry[definitionOffset:]), nil
}
