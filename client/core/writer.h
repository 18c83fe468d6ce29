/* The hot path: check the level, find this thread's ring, write a record. */
#pragma once

#include "threads.h"

/* How many calls count as dropped if a record finds no room: one, or none as its caller accounts for it. */
enum { IMCORE_SPILL, IMCORE_DROP };

/* The segment, or the stand-in whose level is off; NULL for a handle that we cannot use. A call
 * reads this once, since a close may change it at any time. */
IMCORE_HOT struct imshm_header *imcore_header(infermeter *m) {
    if (!IMCORE_LIKELY(IMCORE_USABLE(m)))
        return NULL;
    /* Pairs with the release in imcore_segment: we never see a segment half made. */
    struct imshm_header *header = IMSHM_ACQUIRE(&m->process.header);
    return IMCORE_LIKELY(header) ? header : imcore_attach(m);
}

/* The segment if it is recording, else NULL. */
IMCORE_HOT struct imshm_header *imcore_active(infermeter *m) {
    struct imshm_header *header = imcore_header(m);
    return header && IMSHM_LOAD(&header->level) ? header : NULL;
}

/* Marks a thread's own ring busy, unless a record on it was interrupted by the signal whose handler
 * we are in. A handler that runs between the load and the store has finished before we go on. */
IMCORE_HOT bool imcore_try_enter(struct imshm_ring *ring) {
    if (!IMCORE_LIKELY(!IMSHM_LOAD(&ring->busy)))
        return false;
    IMSHM_STORE(&ring->busy, 1U);
    /* Pairs with a handler's load of `busy`: the compiler may not start the record before the store. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return true;
}

/* Pairs with the exchange of `busy` by the ring's next writer, which then sees our head. */
#define IMCORE_LEAVE(ring) IMSHM_RELEASE(&(ring)->busy, 0U)

IMCORE_HOT struct imshm_ring *imcore_no_room(infermeter *m, enum imshm_tally cause, uint32_t drops) {
    struct imshm_header *header = IMSHM_LOAD(&m->process.header); /* nvcc crashes on -> after an atomic load */
    if (drops)
        IMCORE_TALLY(header, cause, drops);
    return NULL;
}

/* A ring with room for `words`, which is ours until we leave it; or NULL. Not cold: a thread whose
 * home slot is taken comes here for every record. */
IMCORE_WARM struct imshm_ring *imcore_claim(infermeter *m, uint32_t words, uint32_t drops) {
    uintptr_t self = imcore_self();
    struct imcore_thread *slot = imcore_slot(m, self);
    bool own = IMSHM_LOAD(&slot->owner) == self;
    if (!IMCORE_LIKELY(own)) {
        slot = imcore_ask_for_ring(m, slot, self);
        own = IMSHM_LOAD(&slot->owner) == self;
    }
    /* Pairs with the release in imcore_assign_ring: the shared ring's pages are reserved. */
    struct imshm_ring *ring = IMCORE_LIKELY(own) ? slot->ring : IMSHM_ACQUIRE(&m->process.shared_ring);
    if (!ring)
        return imcore_no_room(m, IMSHM_DROPPED_NO_RING, drops);
    bool entered = IMCORE_LIKELY(own) ? imcore_try_enter(ring) : imcore_try_lock(&ring->busy);
    if (!entered)
        return imcore_no_room(m, IMSHM_DROPPED_RING_BUSY, drops);
    if (!IMSHM_RING_FITS(ring, words))
        IMSHM_RING_REFRESH(ring, m->inherited.ring_bytes);
    if (IMSHM_RING_FITS(ring, words))
        return ring;
    IMCORE_LEAVE(ring);
    return imcore_no_room(m, IMSHM_DROPPED_RING_FULL, drops);
}

/* All that most calls run: the thread is in its home slot, and its ring is known to have room. */
IMCORE_HOT bool imcore_try_emit(infermeter *m, uint64_t first, const uint64_t *rest, uint32_t words) {
    uintptr_t self = imcore_self();
    struct imcore_thread *slot = &m->process.threads[IMCORE_HOME(self)];
    /* Pairs with the release of an owner: we see the ring that goes with it. */
    if (!IMCORE_LIKELY(IMSHM_ACQUIRE(&slot->owner) == self))
        return false;
    struct imshm_ring *ring = slot->ring;
    if (!imcore_try_enter(ring))
        return false;
    bool written = imshm_ring_put(ring, m->inherited.ring_bytes, first, rest, words);
    IMCORE_LEAVE(ring);
    return written;
}

/* Writes one record for an active handle, and returns whether there was room. */
IMCORE_HOT bool imcore_emit(infermeter *m, uint64_t first, const uint64_t *rest, uint32_t words, uint32_t drops) {
    if (!m)
        __builtin_unreachable(); /* for static analysers, which lose track of the caller's check */
    bool written = imcore_try_emit(m, first, rest, words);
    if (IMCORE_LIKELY(written))
        return true;
    struct imshm_ring *ring = imcore_claim(m, words + 1, drops);
    if (!ring)
        return false;
    imshm_ring_put(ring, m->inherited.ring_bytes, first, rest, words);
    IMCORE_LEAVE(ring);
    return true;
}
