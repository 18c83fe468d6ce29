//go:build amd64 || arm64

package shm

// Clearing away this user's dead segments, so that a crash loop cannot fill /dev/shm.

import (
	"os"
	"sort"
	"strings"
	"syscall"
	"unsafe"
)

// With no daemon to drain them, this many dead segments stay.
const deadAllowance = 8

// segmentsAtStake is how many segments' data would go with this one: its own, and any that it has yet to report.
func segmentsAtStake(file int) uint64 {
	var header Header
	bytes := (*[unsafe.Sizeof(header)]byte)(unsafe.Pointer(&header))[:]
	if got, _ := syscall.Pread(file, bytes, 0); got != len(bytes) || header.Signature.Load() == 0 {
		return 0
	}
	return 1 + header.Tally[Discarded].Load() - header.TallyTaken[Discarded]
}

// unlinkIfDead unlinks a dead segment that is empty, or any dead one if evenWithData. Both are judged under its lock.
func unlinkIfDead(directory int, name string, evenWithData bool) (atStake uint64, isUnlinked bool) {
	file, err := syscall.Openat(directory, name, syscall.O_RDWR|syscall.O_CLOEXEC|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return 0, false
	}
	defer syscall.Close(file)
	if !tryLock(file, syscall.F_WRLCK) {
		return 0, false
	}
	defer tryLock(file, syscall.F_UNLCK) // closing is not enough if another thread has forked
	atStake = segmentsAtStake(file)
	return atStake, (evenWithData || atStake == 0) && syscall.Unlinkat(directory, name) == nil
}

// ownSegments lists the channel's files that this user owns, newest first.
func ownSegments(directory *os.File, channel string) []os.FileInfo {
	prefix := namePrefix + channel + "."
	names, _ := directory.Readdirnames(-1)
	var files []os.FileInfo
	for _, name := range names {
		if !strings.HasPrefix(name, prefix) || strings.Contains(name[len(prefix):], ".") {
			continue
		}
		file, err := os.Lstat(directoryPath + "/" + name)
		if err == nil && file.Mode().IsRegular() && int(file.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() {
			files = append(files, file)
		}
	}
	sort.Slice(files, func(i, j int) bool { return files[i].ModTime().After(files[j].ModTime()) })
	return files
}

// sweep returns how many segments went with their data. Those that have none always go.
func sweep(directory *os.File, channel string) (discarded uint64) {
	served := isServed(directory, channel)
	kept := 0
	for _, file := range ownSegments(directory, channel) {
		if served && file.Size() != 0 {
			continue
		}
		atStake, isUnlinked := unlinkIfDead(int(directory.Fd()), file.Name(), kept >= deadAllowance && !served)
		if isUnlinked {
			discarded += atStake
		} else if atStake != 0 {
			kept++
		}
	}
	return discarded
}
