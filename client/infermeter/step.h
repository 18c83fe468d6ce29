/* Steps, and guards that time a step or a phase until the end of the enclosing block.
 *
 *     while (serving) {
 *         INFERMETER_STEP_SCOPE(m, sequence_length);
 *         {
 *             INFERMETER_PHASE_SCOPE(m, forward);
 *             run_forward_pass();
 *         }
 *     }
 */
#ifndef INFERMETER_STEP_H
#define INFERMETER_STEP_H

#include <infermeter.h>

/* The fields are the client's own. */
typedef struct {
    uint64_t start_ns;
    uint32_t length;
    uint32_t state;
    uint32_t reserved[4]; /* 0.1.0 leaves these uninitialised */
} infermeter_step;

static_assert(sizeof(infermeter_step) == 32 && offsetof(infermeter_step, reserved) == 16, "ABI");

enum { IMCORE_STEP_OPEN = IMCORE_ENDED + 1 };

/* Opens one step of the scheduler, or one verify. `sequence_length` is shown on the timeline. */
IMCORE_HOT void infermeter_step_begin(infermeter *m, infermeter_step *step, uint32_t sequence_length, uint64_t t) {
    step->start_ns = t;
    step->length = sequence_length;
    step->state = imcore_active(m) ? (uint32_t)IMCORE_STEP_OPEN : (uint32_t)IMCORE_UNTRACKED;
}

/* This thread's own ring, or NULL. */
static inline struct imshm_ring *imcore_own_ring(infermeter *m) {
    uintptr_t self = imcore_self();
    struct imcore_thread *slot = imcore_slot(m, self);
    return IMSHM_LOAD(&slot->owner) == self ? IMSHM_LOAD(&slot->ring) : NULL;
}

/* The end of this thread's previous step, which becomes `end_ns`. It lies beside the thread's own ring,
 * so that a dropped step does not pass for a gap. Threads that have none get no gaps. */
IMCORE_HOT uint64_t imcore_swap_step_end(infermeter *m, struct imshm_ring *ring, uint64_t end_ns) {
    if (!ring || ring == IMSHM_LOAD(&m->process.shared_ring))
        return 0;
    uint32_t thread_id = imcore_thread_id(m, imcore_self());
    if (!IMCORE_LIKELY(thread_id == IMSHM_LOAD(&ring->thread_id) || !thread_id))
        imcore_name_writer(ring, thread_id); /* we took it over from an ended thread at our address */
    uint64_t previous_ns = IMSHM_LOAD(&ring->step_end_ns);
    IMSHM_STORE(&ring->step_end_ns, end_ns);
    return previous_ns;
}

/* Records the step, and the gap since this thread's previous one. */
IMCORE_HOT void infermeter_step_end(infermeter *m, infermeter_step *step, uint64_t t) {
    struct imshm_header *header = imcore_header(m);
    uint32_t state = step->state;
    step->state = IMCORE_ENDED;
    if (!header)
        return;
    if (!IMSHM_LOAD(&header->level) || state == IMCORE_UNTRACKED) {
        /* Time spent at level off is no gap either. */
        if (header != &m->inherited.off && IMSHM_LOAD(&m->process.thread_count))
            imcore_swap_step_end(m, imcore_own_ring(m), 0);
        return;
    }
    if (state != IMCORE_STEP_OPEN) {
        IMCORE_TALLY(header, state == IMCORE_ENDED ? IMSHM_INVALID_ENDED : IMSHM_INVALID_ORDER, 1);
        return;
    }
    struct imshm_ring *ring = imcore_claim(m, 4, IMCORE_DROP);
    if (!ring) {
        imcore_swap_step_end(m, imcore_own_ring(m), t);
        return;
    }
    uint64_t previous_end_ns = imcore_swap_step_end(m, ring, t);
    uint64_t words[] = {previous_end_ns, step->start_ns, t};
    imshm_ring_put(ring, m->inherited.ring_bytes, IMSHM_ARGUMENT(step->length) | IMSHM_STEP, words, 3);
    IMCORE_LEAVE(ring);
}

/* A phase that the caller has timed itself. */
IMCORE_HOT void infermeter_phase_span(infermeter *m, infermeter_phase_id phase, uint64_t start_ns, uint64_t end_ns) {
    if (imcore_active(m))
        imcore_span(m, phase.ref, start_ns, end_ns);
}

struct imcore_step_guard {
    infermeter *m;
    infermeter_step step;
};

struct imcore_phase_guard {
    infermeter *m;
    infermeter_phase_id phase;
    uint64_t start_ns;
};

IMCORE_HOT struct imcore_step_guard imcore_step_enter(infermeter *m, uint32_t sequence_length) {
    struct imcore_step_guard guard = {m, {0, 0, 0, {0}}};
    infermeter_step_begin(m, &guard.step, sequence_length, infermeter_now(m));
    return guard;
}

IMCORE_HOT struct imcore_phase_guard imcore_phase_enter(infermeter *m, infermeter_phase_id phase) {
    struct imcore_phase_guard guard = {m, phase, infermeter_now(m)};
    return guard;
}

static inline void imcore_step_exit(struct imcore_step_guard *guard) {
    infermeter_step_end(guard->m, &guard->step, infermeter_now(guard->m));
}

static inline void imcore_phase_exit(struct imcore_phase_guard *guard) {
    if (guard->start_ns)
        infermeter_mark(guard->m, guard->phase, guard->start_ns);
}

#define IMCORE_PASTE(a, b) a##b
#define IMCORE_GUARD_NAME(counter) IMCORE_PASTE(imcore_guard_, counter)
#define IMCORE_GUARD(kind, m, what)                                                                        \
    __attribute__((cleanup(imcore_##kind##_exit), unused)) struct imcore_##kind##_guard IMCORE_GUARD_NAME( \
        __COUNTER__) = imcore_##kind##_enter(m, what)

/* These work in C and C++, and fire however the block is left, except by longjmp. */
#define INFERMETER_STEP_SCOPE(m, sequence_length) IMCORE_GUARD(step, m, sequence_length)
#define INFERMETER_PHASE_SCOPE(m, phase_id) IMCORE_GUARD(phase, m, phase_id)

#ifdef __cplusplus
class infermeter_step_scope {
  public:
    infermeter_step_scope(infermeter *m, uint32_t sequence_length) : guard(imcore_step_enter(m, sequence_length)) {
    }
    infermeter_step_scope(const infermeter_step_scope &) = delete;
    infermeter_step_scope &operator=(const infermeter_step_scope &) = delete;
    ~infermeter_step_scope() {
        imcore_step_exit(&guard);
    }

  private:
    imcore_step_guard guard;
};

class infermeter_phase_scope {
  public:
    infermeter_phase_scope(infermeter *m, infermeter_phase_id phase) : guard(imcore_phase_enter(m, phase)) {
    }
    infermeter_phase_scope(const infermeter_phase_scope &) = delete;
    infermeter_phase_scope &operator=(const infermeter_phase_scope &) = delete;
    ~infermeter_phase_scope() {
        imcore_phase_exit(&guard);
    }

  private:
    imcore_phase_guard guard;
};
#endif

#endif
