package main

// The ledger file, as ../host.c lays it out.

import (
	"sync/atomic"

	"infermeter"
)

const (
	seats      = 64
	mailboxes  = 8
	maxThreads = 3
	outcomes   = 5
)

type quantity int

const (
	nothing quantity = iota
	calls
	invalid
	events
	tokens
	_ // drafts
	promptTokens
	finishedTokens
	cachedTokens
	preemptions
	sent
	received
	begins
	handoffs
	cutPreemptions
	ends // the first of one for each outcome
)

const (
	observations = ends + outcomes + iota
	_            // verifies
	queueTimes
	firstTokens
	outputGaps
	durations
	preemptedTimes
	transfers
	_ // phases
	_ // lanes
	_ // steps
	quantities
)

type column [quantities]atomic.Uint64

type account struct {
	begun, done column
}

type order struct {
	seed, threads, calls, pauseUs      uint64
	arrivals                           uint64
	fuseUs, fuseSignal, fuseBeforeOpen uint64
	_                                  uint64 // an heir, which Go cannot fork
	leave                              uint64
}

type seat struct {
	order      order
	model      uint64
	_          uint64 // its pid
	ordersDone atomic.Uint64
	recording  uint64
	accounts   [maxThreads]account
}

type stage uint32

const (
	free stage = iota
	queued
	running
	preempted
)

// progress is what the test knows of a request.
type progress struct {
	stage                              stage
	tokens, promptTokens, cachedTokens uint32
	wasSetAside                        bool
	sender                             int32
	sentAt                             infermeter.Time
}

type parcel struct {
	handoff infermeter.Handoff
	progress
}

type mailbox struct {
	holder atomic.Uint64
	isFull uint64
	parcel parcel
}

type ledgerFile struct {
	seats     [seats]seat
	mailboxes [mailboxes]mailbox
}

// An effect is what one call adds: 1 to count, sample and also, and amount to total.
type effect struct {
	count, sample, also, total quantity
	amount                     uint32
}

func (c *column) note(e effect) {
	for _, one := range [...]quantity{e.count, e.sample, e.also} {
		if one != nothing {
			c[one].Add(1)
		}
	}
	if e.total != nothing {
		c[e.total].Add(uint64(e.amount))
	}
	c[calls].Add(1)
}

// enter makes the call, so that at any instruction the truth lies between the two columns.
func (a *account) enter(e effect, call func()) {
	a.begun.note(e)
	call()
	a.done.note(e)
}

// exchange leaves a parcel in an empty mailbox, or takes one from a full one. It reports whether it could.
func (m *mailbox) exchange(p *parcel, leaves bool) bool {
	if own.recording == 0 || !m.holder.CompareAndSwap(0, uint64(pid)) {
		return false
	}
	defer m.holder.Store(0)
	if leaves == (m.isFull != 0) {
		return false
	}
	if leaves {
		m.parcel = *p
		m.isFull = 1
	} else {
		*p = m.parcel
		m.isFull = 0
	}
	return true
}
