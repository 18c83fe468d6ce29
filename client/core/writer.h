/* The hot path: check the level, find this thread's ring, write a record. */
#pragma once

#include "attach.h"

#include <sys/statvfs.h>

/* Read afresh for each record. A compiler keeps the builtin's result, and pthread_self's, across
 * calls, so a fiber that had moved to another thread would go on writing its old thread's ring. */
IMCORE_HOT uintptr_t imcore_self(void) {
    uintptr_t self;
#if defined(__x86_64__)
    __asm__ volatile("mov {%%fs:0, %0|%0, fs:[0]}" : "=r"(self));
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, tpidr_el0" : "=r"(self));
#else
    pthread_t (*volatile ask)(void) = pthread_self;
    self = (uintptr_t)ask();
#endif
    return self;
}

/* Where a thread's slot is first looked for, in bytes: that saves the hot path a few instructions. */
#define IMCORE_HOME(self) ((size_t)((uint32_t)(self)*0x9e3779b1U >> 20) & 0xff0)

/* A third of the thread table stays empty, so that a search for an absent thread ends soon. */
enum { IMCORE_MAX_THREADS = IMCORE_THREAD_SLOTS * 2 / 3 };

/* What becomes of a call that finds no room: it is dropped and counted, or its caller accounts for it. */
enum imcore_fate { IMCORE_DROP, IMCORE_SPILL };

/* The segment, or the stand-in whose level is off; NULL for a handle that we cannot use. A call
 * reads this once, since a close may change it at any time. */
IMCORE_HOT struct imshm_header *imcore_header(infermeter *m) {
    if (!IMCORE_LIKELY(IMCORE_USABLE(m)))
        return NULL;
    struct imshm_header *header = IMSHM_ACQUIRE(&m->process.header);
    return IMCORE_LIKELY(header) ? header : imcore_attach(m);
}

/* The segment if it is recording, else NULL. */
IMCORE_HOT struct imshm_header *imcore_active(infermeter *m) {
    struct imshm_header *header = imcore_header(m);
    return header && IMSHM_LOAD(&header->level) ? header : NULL;
}

/* This thread's slot, or the empty one where it would go. */
static inline struct imcore_thread *imcore_slot(infermeter *m, uintptr_t self) {
    for (size_t i = IMCORE_HOME(self) / sizeof(struct imcore_thread);; i = (i + 1) % IMCORE_THREAD_SLOTS) {
        uintptr_t owner = IMSHM_ACQUIRE(&m->process.threads[i].owner);
        if (!owner || (owner | 1) == (self | 1))
            return &m->process.threads[i];
    }
}

/* With the lock held: the next ring, or NULL for lack of room. The first was reserved at the open. */
IMCORE_COLD struct imshm_ring *imcore_add_ring(infermeter *m, uint32_t thread_id) {
    struct imshm_header *header = imcore_segment(m);
    size_t offset = IMCORE_RING_OFFSET(m, m->process.ring_count);
    if (!header || (m->process.ring_count && !imcore_reserve(header, offset, IMCORE_RING_SPAN(m))))
        return NULL;
    struct imshm_ring *ring = (struct imshm_ring *)(void *)((char *)header + offset);
    ring->thread_id = thread_id;
    /* Pairs with the daemon's acquire: it touches only rings whose pages are reserved. */
    IMSHM_RELEASE(&header->ring_count, ++m->process.ring_count);
    return ring;
}

/* The host needs /dev/shm too (NCCL does). So a producer's own rings stop at a quarter of it, and
 * everybody's, the dead included, when it is half full with under 1 GiB left. */
IMCORE_COLD bool imcore_can_spare_ring(infermeter *m) {
    struct statvfs shm;
    if (!m->process.ring_count || statvfs(IMSHM_DIRECTORY, &shm) || !shm.f_blocks)
        return true;
    return (uint64_t)m->process.ring_count * m->kept.ring_bytes < shm.f_blocks * shm.f_frsize / 4 &&
           (shm.f_bavail > shm.f_blocks / 2 || shm.f_bavail * shm.f_frsize > 1U << 30);
}

/* A thread's first record: it gets a ring of its own, or else the use of the shared one. */
IMCORE_COLD struct imcore_thread *imcore_enrol(infermeter *m, uintptr_t self) {
    struct imcore_host host = imcore_lock(m);
    struct imcore_process *p = &m->process;
    struct imcore_thread *slot = imcore_slot(m, self);
    if (!slot->owner && p->thread_count < IMCORE_MAX_THREADS) {
        if (p->ring_count + 1 < IMSHM_MAX_RINGS && imcore_can_spare_ring(m))
            slot->ring = imcore_add_ring(m, (uint32_t)syscall(SYS_gettid));
        if (!slot->ring && !p->shared_ring)
            IMSHM_RELEASE(&p->shared_ring, imcore_add_ring(m, 0));
        IMSHM_RELEASE(&slot->owner, slot->ring ? self : self | 1);
        IMSHM_STORE(&p->thread_count, p->thread_count + 1);
    }
    imcore_unlock(m, &host);
    return slot;
}

/* Marks a thread's own ring busy, unless a record on it was interrupted by the signal whose handler
 * we are in. A handler that runs between the load and the store has finished before we go on. */
IMCORE_HOT bool imcore_enter(struct imshm_ring *ring) {
    if (!IMCORE_LIKELY(!IMSHM_LOAD(&ring->busy)))
        return false;
    IMSHM_STORE(&ring->busy, 1U);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return true;
}

/* Pairs with the exchange of the shared ring's next writer, which then sees our head. */
#define IMCORE_LEAVE(ring) IMSHM_RELEASE(&(ring)->busy, 0U)

/* A ring with room for `words`, which is ours until we leave it; or NULL. Not cold: a thread whose
 * home slot is taken comes here for every record. */
static __attribute__((noinline, unused)) struct imshm_ring *imcore_claim(infermeter *m, uint32_t words,
                                                                         enum imcore_fate fate) {
    uintptr_t self = imcore_self();
    struct imcore_thread *slot = imcore_slot(m, self);
    if ((IMSHM_LOAD(&slot->owner) | 1) != (self | 1) && IMSHM_LOAD(&m->process.thread_count) < IMCORE_MAX_THREADS)
        slot = imcore_enrol(m, self);
    bool own = IMSHM_LOAD(&slot->owner) == self;
    struct imshm_ring *ring = own ? slot->ring : IMSHM_ACQUIRE(&m->process.shared_ring);
    bool entered = ring && (own ? imcore_enter(ring) : !IMSHM_EXCHANGE(&ring->busy, 1U));
    if (entered && !IMSHM_RING_FITS(ring, words))
        IMSHM_RING_REFRESH(ring, m->kept.ring_bytes);
    if (entered && IMSHM_RING_FITS(ring, words))
        return ring;
    if (entered)
        IMCORE_LEAVE(ring);
    unsigned cause = entered ? IMSHM_DROPPED_RING_FULL : ring ? IMSHM_DROPPED_RING_BUSY : IMSHM_DROPPED_NO_RING;
    struct imshm_header *header = IMSHM_ACQUIRE(&m->process.header); /* nvcc crashes on -> after an atomic load */
    if (fate == IMCORE_DROP)
        IMCORE_TALLY(header, cause, 1);
    return NULL;
}

/* Writes one record for an active handle, and returns whether there was room. The first half is all
 * that most calls run: the thread is in its home slot, and its ring is known to have room. */
IMCORE_HOT bool imcore_emit(infermeter *m, uint64_t first, const uint64_t *rest, uint32_t words,
                            enum imcore_fate fate) {
    if (!m)
        __builtin_unreachable(); /* for static analysers, which lose track of the caller's check */
    uintptr_t self = imcore_self();
    struct imcore_thread *slot = m->process.threads + IMCORE_HOME(self) / sizeof *slot;
    struct imshm_ring *ring;
    if (IMCORE_LIKELY(IMSHM_ACQUIRE(&slot->owner) == self && imcore_enter(ring = slot->ring))) {
        bool written = imshm_ring_put(ring, m->kept.ring_bytes, first, rest, words);
        IMCORE_LEAVE(ring);
        if (IMCORE_LIKELY(written))
            return true;
    }
    if (!(ring = imcore_claim(m, words + 1, fate)))
        return false;
    imshm_ring_put(ring, m->kept.ring_bytes, first, rest, words);
    IMCORE_LEAVE(ring);
    return true;
}
