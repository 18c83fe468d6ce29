package shm

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"syscall"
)

const noGroup = math.MaxUint32

// Settings are what the environment asks for.
type Settings struct {
	Channel   string
	labels    string
	level     uint32
	ringBytes uint32
	group     uint32

	// Ignored says which made no sense, so that its default is used.
	Ignored error
}

// Setting reads a variable as the daemon does, since one file often feeds both: without a byte-order mark, the
// white space around it, or one pair of quotes.
func Setting(name string) string {
	text := strings.Trim(strings.TrimPrefix(os.Getenv(name), "\ufeff"), " \t\n\v\f\r")
	if last := len(text) - 1; last > 0 && (text[0] == '"' || text[0] == '\'') && text[last] == text[0] {
		return text[1:last]
	}
	return text
}

func (s *Settings) ignore(name, rule string) {
	s.Ignored = fmt.Errorf("%s must be %s, and was ignored: %w", name, rule, syscall.EINVAL)
}

func (s *Settings) readNumber(name string, most, fallback uint32) uint32 {
	text := Setting(name)
	if text == "" {
		return fallback
	}
	number, err := strconv.ParseUint(strings.TrimPrefix(text, "+"), 10, 32)
	if err != nil || number > uint64(most) {
		s.ignore(name, fmt.Sprint("a whole number up to ", most))
		return fallback
	}
	return uint32(number)
}

func (s *Settings) readLevel() uint32 {
	const basic = 1
	text := Setting("INFERMETER_LEVEL")
	for level, name := range [...]string{"off", "basic", "lanes", "kernel"} {
		if strings.EqualFold(text, name) {
			return uint32(level)
		}
	}
	if text != "" {
		s.ignore("INFERMETER_LEVEL", "off, basic, lanes or kernel")
	}
	return basic
}

// ReadSettings fails only for a bad channel, since the default one is another daemon's.
func ReadSettings() (Settings, error) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	s := Settings{
		Channel:   Setting("INFERMETER_CHANNEL"),
		labels:    os.Getenv("INFERMETER_LABELS"), // untrimmed, as it is the daemon that reads them
		ringBytes: MinRingBytes,
	}
	if s.Channel == "" {
		s.Channel = "default"
	}
	if len(s.Channel) > MaxChannel || strings.Trim(s.Channel, allowed) != "" {
		return Settings{}, fmt.Errorf(
			"INFERMETER_CHANNEL must be 1 to 64 letters, digits, dots, dashes or underscores: %w", syscall.EINVAL)
	}
	s.level = s.readLevel()
	for kib := s.readNumber("INFERMETER_RING_KB", MaxRingBytes>>10, 1024); s.ringBytes>>10 < kib; {
		s.ringBytes *= 2
	}
	s.group = s.readNumber("INFERMETER_GROUP", noGroup, groupOf("/etc/infermeter"))
	return s, nil
}
