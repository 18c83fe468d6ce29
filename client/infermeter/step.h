/* Steps and their batches, pauses, and phases that the daemon can see while they are open. Guards time
 * a step or a phase until the end of the enclosing block.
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

/* A cell holds the start of what is open, for a stall or a crash to name. The latest begin has it, so an
 * end leaves another's start alone. A race between two threads can only hide one of them. */
IMCORE_HOT void imcore_close_cell(uint64_t *cell, uint64_t start_ns) {
    if (IMSHM_LOAD(cell) == start_ns)
        IMSHM_STORE(cell, UINT64_C(0));
}

/* Opens one step of the scheduler, or one verify. `sequence_length` is shown on the timeline. */
IMCORE_HOT void infermeter_step_begin(infermeter *m, infermeter_step *step, uint32_t sequence_length, uint64_t t) {
    struct imshm_header *header = imcore_active(m);
    step->start_ns = t;
    step->length = sequence_length;
    step->state = header ? (uint32_t)IMCORE_STEP_OPEN : (uint32_t)IMCORE_UNTRACKED;
    if (header)
        IMSHM_STORE(&header->open_step_ns, t);
}

/* What a step works on. Start from all zeros. */
typedef struct {
    uint32_t prefill_tokens; /* prompt tokens computed in this step, so not those that a cache held */
    uint32_t prefill_requests;
    uint32_t decode_requests;
    uint32_t draft_tokens;
    uint64_t context_tokens;         /* that the decoding requests attend to, summed */
    uint64_t prefill_context_tokens; /* the same for the prefills: what came before this step's chunks */
    uint32_t reserved[8];
} infermeter_batch;

static_assert(sizeof(infermeter_batch) == 64 && offsetof(infermeter_batch, reserved) == 32, "ABI");

/* Call it once, between the step's begin and its end. */
IMCORE_HOT void infermeter_step_batch(infermeter *m, const infermeter_step *step, const infermeter_batch *batch) {
    struct imshm_header *header = imcore_active(m);
    if (!header || step->state == IMCORE_UNTRACKED)
        return;
    if (step->state != IMCORE_STEP_OPEN) {
        IMCORE_TALLY(header, step->state == IMCORE_ENDED ? IMSHM_INVALID_ENDED : IMSHM_INVALID_ORDER, 1);
        return;
    }
    uint64_t words[] = {step->start_ns, IMSHM_PAIR(batch->prefill_tokens, batch->prefill_requests),
                        IMSHM_PAIR(batch->decode_requests, batch->draft_tokens), batch->context_tokens,
                        batch->prefill_context_tokens};
    bool written = imcore_emit(m, IMSHM_BATCH, words, 5, IMCORE_DROP);
    if (!written && batch->prefill_tokens <= IMSHM_MAX_COUNT)
        IMCORE_TALLY(header, IMSHM_SPILL_PREFILLED, batch->prefill_tokens);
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

/* Where the gap before a step starts. If another thread's step lies wholly after this thread's last, the
 * scheduler has moved between them, as in Go or Tokio. Schedulers that run side by side keep their own gaps. */
IMCORE_HOT uint64_t imcore_gap_start(struct imshm_header *header, uint64_t own_end_ns, uint64_t start_ns,
                                     uint64_t end_ns) {
    uint64_t other_start_ns = IMSHM_LOAD(&header->ended_step_ns[0]);
    uint64_t other_end_ns = IMSHM_LOAD(&header->ended_step_ns[1]);
    IMSHM_STORE(&header->ended_step_ns[0], start_ns);
    IMSHM_STORE(&header->ended_step_ns[1], end_ns);
    return own_end_ns && other_start_ns >= own_end_ns && other_end_ns <= start_ns ? other_end_ns : own_end_ns;
}

/* Records the step, and the gap since the previous one. */
IMCORE_HOT void infermeter_step_end(infermeter *m, infermeter_step *step, uint64_t t) {
    struct imshm_header *header = imcore_header(m);
    uint32_t state = step->state;
    step->state = IMCORE_ENDED;
    if (!header || header == &m->inherited.off)
        return;
    if (state == IMCORE_STEP_OPEN)
        imcore_close_cell(&header->open_step_ns, step->start_ns);
    if (!IMSHM_LOAD(&header->level) || state == IMCORE_UNTRACKED) {
        /* Time spent at level off is no gap either, on any thread. */
        imcore_gap_start(header, 0, UINT64_MAX, 0);
        if (IMSHM_LOAD(&m->process.thread_count))
            imcore_swap_step_end(m, imcore_own_ring(m), 0);
        return;
    }
    if (state != IMCORE_STEP_OPEN) {
        IMCORE_TALLY(header, state == IMCORE_ENDED ? IMSHM_INVALID_ENDED : IMSHM_INVALID_ORDER, 1);
        return;
    }
    struct imshm_ring *ring = imcore_claim(m, 4, IMCORE_DROP);
    uint64_t own_end_ns = imcore_swap_step_end(m, ring ? ring : imcore_own_ring(m), t);
    uint64_t words[] = {imcore_gap_start(header, own_end_ns, step->start_ns, t), step->start_ns, t};
    if (!ring)
        return;
    imshm_ring_put(ring, m->inherited.ring_bytes, IMSHM_ARGUMENT(step->length) | IMSHM_STEP, words, 3);
    IMCORE_LEAVE(ring);
}

/* The cell of a phase or a pause, or NULL. These are never removed, so it needs no pin. A bad reference
 * is counted once, by the daemon, when the span is recorded. */
IMCORE_HOT uint64_t *imcore_timer_cell(infermeter *m, struct imshm_header *header, uint64_t ref, unsigned type) {
    if (!header || header == &m->inherited.off || !ref ||
        IMSHM_REF_BLOCK(ref) >= IMSHM_LOAD(&m->inherited.dictionary_end) / IMSHM_BLOCK_BYTES)
        return NULL;
    struct imshm_entry *entry = IMSHM_ENTRY(header, IMSHM_REF_BLOCK(ref));
    bool is_ours = IMSHM_LOAD(&entry->tag) == IMSHM_REF_TAG(ref, IMSHM_LIVE) && IMSHM_LOAD(&entry->type) == type;
    return IMCORE_LIKELY(is_ours) ? &entry->stamp : NULL;
}

IMCORE_HOT void imcore_begin_timer(infermeter *m, uint64_t ref, unsigned type, uint64_t t) {
    uint64_t *cell = imcore_timer_cell(m, imcore_active(m), ref, type);
    if (cell)
        IMSHM_STORE(cell, t);
}

/* It closes the timer even at level off, or that would seem open for ever. */
IMCORE_HOT void imcore_end_timer(infermeter *m, uint64_t ref, unsigned type, uint64_t start_ns, uint64_t end_ns) {
    struct imshm_header *header = imcore_header(m);
    uint64_t *cell = imcore_timer_cell(m, header, ref, type);
    if (cell)
        imcore_close_cell(cell, start_ns);
    if (header && IMSHM_LOAD(&header->level))
        imcore_span(m, ref, start_ns, end_ns);
}

/* Opens a phase, so that a stall or a crash can say "in `forward`". Returns `t`, for the call that ends
 * it: infermeter_phase_end_since or infermeter_phase_span, but not infermeter_mark. */
IMCORE_HOT uint64_t infermeter_phase_begin(infermeter *m, infermeter_phase_id phase, uint64_t t) {
    imcore_begin_timer(m, phase.ref, IMSHM_PHASE, t);
    return t;
}

/* A phase that the caller has timed itself. It need not have been begun. */
IMCORE_HOT void infermeter_phase_span(infermeter *m, infermeter_phase_id phase, uint64_t start_ns, uint64_t end_ns) {
    imcore_end_timer(m, phase.ref, IMSHM_PHASE, start_ns, end_ns);
}

/* Ends a phase that was begun, and returns now, which can begin the next. */
IMCORE_HOT uint64_t infermeter_phase_end_since(infermeter *m, infermeter_phase_id phase, uint64_t start_ns) {
    uint64_t now_ns = infermeter_now(m);
    if (start_ns)
        infermeter_phase_span(m, phase, start_ns, now_ns);
    return now_ns;
}

/* clang-format off */
typedef struct { uint64_t ref; } infermeter_pause_id;
/* clang-format on */

/* Names something that holds up the whole engine, such as "gc" or "load_weights". */
static inline infermeter_pause_id infermeter_pause(infermeter *m, const char *name) {
    infermeter_pause_id named = {imcore_register(m, IMSHM_PAUSE, 0, name, NULL, NULL, NULL, 0)};
    return named;
}

/* A pause that is over. */
IMCORE_HOT void infermeter_pause_span(infermeter *m, infermeter_pause_id which, uint64_t start_ns, uint64_t end_ns) {
    imcore_end_timer(m, which.ref, IMSHM_PAUSE, start_ns, end_ns);
}

/* A pause with no end yet. The engine is healthy for as long as it lasts. Pauses of one name do not nest. */
IMCORE_HOT void infermeter_pause_begin(infermeter *m, infermeter_pause_id which, uint64_t t) {
    imcore_begin_timer(m, which.ref, IMSHM_PAUSE, t);
}

/* It does nothing if the pause is not open, as when it began at level off. */
static inline void infermeter_pause_end(infermeter *m, infermeter_pause_id which, uint64_t t) {
    uint64_t *cell = imcore_timer_cell(m, imcore_header(m), which.ref, IMSHM_PAUSE);
    /* Pairs with the same exchange in a thread that races to end it: only one of us records it. */
    uint64_t start_ns = cell ? IMSHM_EXCHANGE(cell, UINT64_C(0)) : 0;
    if (start_ns)
        infermeter_pause_span(m, which, start_ns, t);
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
    struct imcore_phase_guard guard = {m, phase, infermeter_phase_begin(m, phase, infermeter_now(m))};
    return guard;
}

static inline void imcore_step_exit(struct imcore_step_guard *guard) {
    infermeter_step_end(guard->m, &guard->step, infermeter_now(guard->m));
}

static inline void imcore_phase_exit(struct imcore_phase_guard *guard) {
    if (guard->start_ns)
        infermeter_phase_end_since(guard->m, guard->phase, guard->start_ns);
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
