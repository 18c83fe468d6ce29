/* Which ring each thread writes. A thread finds its slot by hashing its thread pointer, and probing
 * onwards from there with no lock. A slot's `owner` is one of:
 *
 *   0                   empty: a search ends here
 *   IMCORE_VACATED      its thread has ended: a search goes on
 *   thread pointer      the thread has a ring of its own
 *   thread pointer | 1  it uses the shared ring, if there is one
 *
 * Nothing tells us that a thread has ended, and a new thread at the same address takes over the slot
 * without asking. So a slot is vacated only when no thread at all lives at its address. */
#pragma once

#include "attach.h"

/* The last is FUTEX_CMP_REQUEUE_PRIVATE, whose header belongs to the kernel and not to libc. */
enum { IMCORE_VACATED = 2, IMCORE_FUTEX_COMPARE = 132 };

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

/* Where a thread's slot is first looked for. Hashing to bytes saves the hot path a few instructions. */
#define IMCORE_HOME(self) (((size_t)((uint32_t)(self)*0x9e3779b1U >> 20) & 0xff0) / sizeof(struct imcore_thread))
#define IMCORE_NEXT(index) (((index) + 1) % IMCORE_THREAD_SLOTS)
/* The four places in which a thread may be noted as turned away. Each takes one by chance, so threads whose
 * ids collide soon stop pushing each other out. */
#define IMCORE_TURNED_AWAY(m, id) (&(m)->inherited.turned_away[(id)*4 % IMCORE_TURNED_AWAY_SLOTS])
#define IMCORE_RING(m, header, index) ((struct imshm_ring *)(void *)((char *)(header) + IMCORE_RING_OFFSET(m, index)))

/* This thread's slot, or the empty one at which the search ended. */
static inline struct imcore_thread *imcore_slot(infermeter *m, uintptr_t self) {
    for (size_t i = IMCORE_HOME(self);; i = IMCORE_NEXT(i)) {
        /* Pairs with the release of an owner: we see the ring that goes with it. */
        uintptr_t owner = IMSHM_ACQUIRE(&m->process.threads[i].owner);
        if (!owner || (owner | 1) == (self | 1))
            return &m->process.threads[i];
    }
}

/* This thread's id, with no system call; or 0 if we have not found where libc keeps it. */
static inline uint32_t imcore_thread_id(infermeter *m, uintptr_t self) {
    intptr_t offset = IMSHM_LOAD(&m->process.thread_id_offset);
    return offset ? IMSHM_LOAD((uint32_t *)(self + (uintptr_t)offset)) : 0;
}

/* The kernel clears a word when a thread exits, which is how pthread_join learns of it. glibc keeps
 * that word at one offset from every thread pointer. This looks for it unless it is known. An open does
 * so too, since a host may forbid itself prctl afterwards. */
IMCORE_COLD void imcore_find_exit_word(infermeter *m) {
    uint32_t *word = NULL;
#ifdef __GLIBC__
    if (!m->process.thread_id_offset)
        prctl(PR_GET_TID_ADDRESS, &word);
#endif
    if ((uintptr_t)word - (uintptr_t)pthread_self() < 4096 && word && IMSHM_LOAD(word) == syscall(SYS_gettid))
        IMSHM_STORE(&m->process.thread_id_offset, (int32_t)((uintptr_t)word - imcore_self()));
}

/* Whether no thread lives there: the word is 0, is the -1 that a join leaves, or is gone with its
 * stack. The kernel compares, since a load of ours could fault. It wakes and moves no waiter. */
IMCORE_COLD bool imcore_has_exited(uintptr_t exit_word) {
    for (long value = 0; value >= -1; value--) {
        long result = syscall(SYS_futex, exit_word, IMCORE_FUTEX_COMPARE, 0L, 0L, exit_word, value);
        if (result == 0 || errno == EFAULT)
            return true;
    }
    return false;
}

/* With the lock held: if the slot's thread has ended, frees the slot and makes its ring spare. */
IMCORE_COLD void imcore_vacate(infermeter *m, struct imshm_header *header, struct imcore_thread *slot,
                               intptr_t offset) {
    uintptr_t owner = slot->owner;
    uintptr_t exit_word = (owner & ~(uintptr_t)1) + (uintptr_t)offset;
    if (owner <= IMCORE_VACATED || !imcore_has_exited(exit_word))
        return;
    IMSHM_STORE(&slot->owner, (uintptr_t)IMCORE_VACATED);
    /* Pairs with the full barrier of starting a thread: one that starts at this address either finds the
     * slot vacated, or is seen by the second look. So it never writes a ring that we give away. */
    __sync_synchronize();
    if (!imcore_has_exited(exit_word)) {
        /* Pairs with the acquire of an owner: the new thread sees the ring that it takes over. */
        IMSHM_RELEASE(&slot->owner, owner);
        return;
    }
    if (!(owner & 1)) {
        /* Pairs with the ended thread's last IMCORE_LEAVE: the next writer goes on from that thread's head. */
        IMSHM_EXCHANGE(&slot->ring->busy, 0U);
        size_t from_first = (size_t)((char *)slot->ring - (char *)IMCORE_RING(m, header, 0));
        m->process.ring_is_spare[from_first / IMCORE_ROUND_UP(IMCORE_RING_SPAN(m))] = true;
    }
    IMSHM_STORE(&slot->id, (uintptr_t)0);
}

/* With the lock held. A vacated slot becomes empty unless the search for some live thread must pass it. */
IMCORE_COLD void imcore_vacate_ended_threads(infermeter *m, struct imshm_header *header, intptr_t offset) {
    struct imcore_thread *threads = m->process.threads;
    bool is_passed[IMCORE_THREAD_SLOTS] = {false};
    for (size_t i = 0; i < IMCORE_THREAD_SLOTS; i++) {
        imcore_vacate(m, header, &threads[i], offset);
        uintptr_t self = threads[i].owner & ~(uintptr_t)1;
        for (size_t on_path = IMCORE_HOME(self); self > IMCORE_VACATED && on_path != i; on_path = IMCORE_NEXT(on_path))
            is_passed[on_path] = true;
    }
    for (size_t i = 0; i < IMCORE_THREAD_SLOTS; i++) {
        if (threads[i].owner == IMCORE_VACATED && !is_passed[i]) {
            IMSHM_STORE(&threads[i].owner, (uintptr_t)0);
            IMSHM_STORE(&m->process.thread_count, m->process.thread_count - 1);
        }
    }
}

/* With the lock held: the next ring, or NULL for lack of room. The first was reserved with the segment. */
IMCORE_COLD struct imshm_ring *imcore_add_ring(infermeter *m, struct imshm_header *header) {
    uint32_t index = m->process.ring_count;
    if (index == IMSHM_MAX_RINGS)
        return NULL;
    bool reserved = index == 0 || imcore_reserve_ring(m, header, index);
    if (!reserved)
        return NULL;
    IMSHM_STORE(&m->process.ring_count, index + 1);
    /* Pairs with the daemon's acquire: it touches only rings whose pages are reserved. */
    IMSHM_RELEASE(&header->ring_count, index + 1);
    return IMCORE_RING(m, header, index);
}

/* With the lock held: a spare ring in which at most `most_waiting` bytes are undrained, or NULL. */
IMCORE_COLD struct imshm_ring *imcore_take_spare_ring(infermeter *m, struct imshm_header *header,
                                                      uint64_t most_waiting) {
    for (uint32_t i = 0; i < m->process.ring_count; i++) {
        struct imshm_ring *ring = IMCORE_RING(m, header, i);
        if (!m->process.ring_is_spare[i] || IMSHM_LOAD(&ring->head) - IMSHM_LOAD(&ring->tail) > most_waiting)
            continue;
        m->process.ring_is_spare[i] = false;
        return ring;
    }
    return NULL;
}

/* With the lock held: a ring for one thread, or NULL. A drained one is best, since the daemon names
 * all that it finds in a ring after the latest thread. The last that fits is left for threads to share. */
IMCORE_COLD struct imshm_ring *imcore_find_own_ring(infermeter *m, struct imshm_header *header) {
    uint32_t count = m->process.ring_count;
    bool may_be_last = count + 2 > IMSHM_MAX_RINGS;
    struct imshm_ring *ring = imcore_take_spare_ring(m, header, 0);
    if (!ring &&
        (count == 0 || (!may_be_last && imcore_has_room(UINT64_C(2) * IMCORE_RING_SPAN(m), IMCORE_LEAVE_QUARTER))))
        ring = imcore_add_ring(m, header);
    return ring ? ring : imcore_take_spare_ring(m, header, UINT64_MAX);
}

/* The time since another thread's last step is no gap between steps. */
static inline void imcore_name_writer(struct imshm_ring *ring, uint32_t thread_id) {
    IMSHM_STORE(&ring->thread_id, thread_id);
    IMSHM_STORE(&ring->step_end_ns, UINT64_C(0));
}

/* With the lock held: this thread's slot, or else the first free one on its path; NULL if the table is full. */
IMCORE_COLD struct imcore_thread *imcore_take_slot(infermeter *m, uintptr_t self) {
    struct imcore_thread *slot = imcore_slot(m, self);
    if (slot->owner)
        return slot;
    for (size_t i = IMCORE_HOME(self); m->process.threads[i].owner; i = IMCORE_NEXT(i))
        if (m->process.threads[i].owner == IMCORE_VACATED)
            return &m->process.threads[i];
    if (m->process.thread_count >= IMCORE_MAX_THREADS)
        return NULL;
    IMSHM_STORE(&m->process.thread_count, m->process.thread_count + 1);
    return slot;
}

/* With the lock held: gives the thread a ring of its own, or else the use of the shared one. */
IMCORE_COLD void imcore_assign_ring(infermeter *m, struct imshm_header *header, uintptr_t self, uint32_t thread_id) {
    struct imcore_thread *slot = imcore_take_slot(m, self);
    if (slot && slot->owner == self)
        return;
    struct imshm_ring *ring = slot ? imcore_find_own_ring(m, header) : NULL;
    if (ring) {
        imcore_name_writer(ring, thread_id);
        IMSHM_STORE(&slot->ring, ring);
    } else if (slot) {
        IMSHM_STORE(&slot->id, (uintptr_t)imcore_thread_id(m, self));
    } else {
        uint32_t id = imcore_thread_id(m, self);
        IMSHM_STORE(&IMCORE_TURNED_AWAY(m, id)[imcore_clock_ns(CLOCK_MONOTONIC) / 1000 % 4], id + 1);
    }
    /* Pairs with the acquire in imcore_claim: a thread that shares it finds its pages reserved. */
    if (!ring && !m->process.shared_ring)
        IMSHM_RELEASE(&m->process.shared_ring, imcore_add_ring(m, header));
    /* Pairs with the acquire of an owner: a later thread at this address sees the slot's ring. */
    if (slot)
        IMSHM_RELEASE(&slot->owner, ring ? self : self | 1);
}

/* A thread's first record. */
IMCORE_COLD void imcore_add_thread(infermeter *m, uintptr_t self) {
    struct imcore_host host = imcore_lock(m);
    struct imshm_header *header = imcore_segment(m);
    imcore_find_exit_word(m);
    if (header && m->process.thread_id_offset && m->process.thread_count)
        imcore_vacate_ended_threads(m, header, m->process.thread_id_offset);
    uint32_t thread_id = imcore_thread_id(m, self);
    if (header)
        imcore_assign_ring(m, header, self, thread_id ? thread_id : (uint32_t)syscall(SYS_gettid));
    imcore_unlock(m, &host);
}

/* For a thread with no ring of its own; returns its slot. Asking is slow, so each thread asks once, and
 * again only if it was turned away and a slot has come free. In a segment with no ring, none asks. */
IMCORE_WARM struct imcore_thread *imcore_ask_for_ring(infermeter *m, struct imcore_thread *slot, uintptr_t self) {
    uint32_t thread_id = imcore_thread_id(m, self);
    bool has_slot = IMSHM_LOAD(&slot->owner) == (self | 1);
    bool is_noted = !IMSHM_LOAD(&m->process.ring_count);
    bool is_full = IMSHM_LOAD(&m->process.thread_count) >= IMCORE_MAX_THREADS;
    for (int i = 0; i < 4 && is_full && !has_slot; i++)
        is_noted |= IMSHM_LOAD(&IMCORE_TURNED_AWAY(m, thread_id)[i]) == thread_id + 1;
    if (has_slot ? IMSHM_LOAD(&slot->id) == thread_id : is_full && is_noted)
        return slot;
    imcore_add_thread(m, self);
    return imcore_slot(m, self);
}
