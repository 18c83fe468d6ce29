/* A request's life: begin, scheduled, output (any number of times), end. Its state lies in the
 * caller's memory, so one thread at a time may work on it, and it may be copied or moved. */
#pragma once

#include "engine.h"

typedef enum {
    INFERMETER_COMPLETED,
    INFERMETER_LENGTH, /* completed at its token limit */
    INFERMETER_CANCELLED,
    INFERMETER_TIMEOUT,
    INFERMETER_ERROR
} infermeter_outcome;

/* The fields are the client's own. */
typedef struct {
    uint64_t state; /* while open, the id of its segment, which a forked child does not share */
    uint64_t id;
    uint64_t begin_ns;
    uint64_t scheduled_ns;
    uint64_t first_ns;
    uint64_t last_ns;
    uint32_t prompt_tokens;
    uint32_t output_tokens;
    uint32_t was_scheduled;
    uint32_t reserved[9]; /* its longest gap between outputs in us, its preemptions, and infermeter/request.h's notes */
} infermeter_request;

static_assert(sizeof(infermeter_request) == 96 && offsetof(infermeter_request, reserved) == 60, "ABI");

enum { IMCORE_NEVER_BEGUN, IMCORE_UNTRACKED, IMCORE_ENDED };

/* Whether a milestone applies to `r`. One begun at level off, or inherited through a fork, is passed over in
 * silence. One that was never begun, has ended or is another process's is the caller's mistake. */
IMCORE_HOT bool imcore_check_open(infermeter *m, struct imshm_header *header, uint64_t state) {
    if (IMCORE_LIKELY(state == m->process.id))
        return true;
    const uint64_t *lineage = m->inherited.lineage;
    if (state == IMCORE_NEVER_BEGUN || state == IMCORE_ENDED)
        IMCORE_TALLY(header, state == IMCORE_ENDED ? IMSHM_INVALID_ENDED : IMSHM_INVALID_ORDER, 1);
    else if (state != IMCORE_UNTRACKED && state != lineage[1] && state != lineage[2] && state != lineage[3])
        IMCORE_TALLY(header, IMSHM_INVALID_FOREIGN, 1);
    return false;
}

/* The request has arrived. One that never ends is counted as abandoned when the process does. */
IMCORE_HOT void infermeter_request_begin(infermeter *m, infermeter_request *r, uint32_t prompt_tokens, uint64_t t) {
    struct imshm_header *header = imcore_active(m);
    memset(r, 0, sizeof *r);
    r->state = header ? m->process.id : (uint64_t)IMCORE_UNTRACKED;
    if (!header)
        return;
    r->id = IMCORE_TALLY(header, IMSHM_REQUESTS_BEGUN, 1) + 1;
    r->begin_ns = t;
    r->prompt_tokens = prompt_tokens;
    uint64_t words[] = {r->id, t};
    bool written = imcore_emit(m, IMSHM_ARGUMENT(prompt_tokens) | IMSHM_REQUEST_BEGIN, words, 2, IMCORE_DROP);
    if (!written && prompt_tokens <= IMSHM_MAX_COUNT)
        IMCORE_TALLY(header, IMSHM_SPILL_PROMPT_TOKENS, prompt_tokens);
}

/* The request has left the queue. Only the first time counts, so call it after a preemption too. */
IMCORE_HOT void infermeter_request_scheduled(infermeter *m, infermeter_request *r, uint64_t t) {
    struct imshm_header *header = imcore_active(m);
    bool first = header && imcore_check_open(m, header, r->state) && !r->was_scheduled;
    r->was_scheduled = 1;
    if (!first)
        return;
    if (r->output_tokens) {
        IMCORE_TALLY(header, IMSHM_INVALID_ORDER, 1);
        return;
    }
    r->scheduled_ns = t;
    uint64_t words[] = {r->id, r->begin_ns, t};
    imcore_emit(m, IMSHM_REQUEST_ADMIT, words, 3, IMCORE_DROP);
}

/* A request's first output, and every output that is amiss. */
IMCORE_COLD void imcore_rare_output(infermeter *m, struct imshm_header *header, infermeter_request *r, uint32_t tokens,
                                    uint64_t t) {
    if (r->state != m->process.id || tokens == 0 || tokens > IMSHM_MAX_COUNT) {
        if (r->state == IMCORE_NEVER_BEGUN || r->state == IMCORE_ENDED)
            imcore_check_open(m, header, r->state); /* which counts the mistake */
        else
            infermeter_tokens(m, tokens);
        return;
    }
    uint64_t words[] = {r->id, r->begin_ns, r->scheduled_ns, t};
    bool written = imcore_emit(m, IMSHM_ARGUMENT(tokens) | IMSHM_REQUEST_FIRST, words, 4, IMCORE_DROP);
    if (!written)
        IMCORE_TALLY(header, IMSHM_SPILL_GENERATED_TOKENS, tokens);
    r->output_tokens = tokens;
    r->first_ns = t;
    r->last_ns = t;
}

/* The request has produced `tokens` at once. They are counted as generated tokens too. */
IMCORE_HOT void infermeter_request_output(infermeter *m, infermeter_request *r, uint32_t tokens, uint64_t t) {
    struct imshm_header *header = imcore_active(m);
    if (!header) {
        /* If the level rises, no interval may span this output. */
        r->begin_ns = 0;
        r->last_ns = 0;
    } else if (IMCORE_LIKELY(r->state == m->process.id && r->output_tokens && (int32_t)tokens > 0)) {
        uint64_t words[] = {r->last_ns, t};
        uint32_t gap_us = (uint32_t)IMCORE_MIN((t - r->last_ns) / 1000, (uint64_t)UINT32_MAX);
        r->reserved[0] = gap_us > r->reserved[0] ? gap_us : r->reserved[0];
        r->output_tokens += tokens;
        r->last_ns = t;
        bool written = imcore_emit(m, IMSHM_ARGUMENT(tokens) | IMSHM_REQUEST_OUTPUT, words, 2, IMCORE_DROP);
        if (!written)
            IMCORE_TALLY(header, IMSHM_SPILL_GENERATED_TOKENS, tokens);
    } else {
        imcore_rare_output(m, header, r, tokens, t);
    }
}

/* Counts once, even when two threads race to end it. A request that was opened is closed even at
 * level off, or it would be taken for abandoned. An unknown outcome counts as an error. */
IMCORE_HOT void infermeter_request_end(infermeter *m, infermeter_request *r, infermeter_outcome outcome, uint64_t t) {
    struct imshm_header *header = imcore_header(m);
    if (!header || header == &m->inherited.off || IMSHM_LOAD(&r->state) == IMCORE_UNTRACKED)
        return;
    /* Pairs with the swap in a thread that races to end or send it: only one of us finds it open. Any other
     * state is left alone, so one that was sent can still be received. */
    uint64_t state = __sync_val_compare_and_swap(&r->state, m->process.id, (uint64_t)IMCORE_ENDED);
    if (!imcore_check_open(m, header, state))
        return;
    uint64_t sizes = IMSHM_PAIR(r->prompt_tokens, r->output_tokens);
    uint64_t delays = IMSHM_PAIR(r->reserved[0], r->reserved[1]);
    uint64_t words[] = {r->id, r->begin_ns, r->scheduled_ns, r->first_ns, r->last_ns, t, sizes, delays};
    IMCORE_TALLY(header, IMSHM_REQUESTS_ENDED + IMCORE_MIN((unsigned)outcome, (unsigned)INFERMETER_ERROR), 1);
    uint64_t first = IMSHM_ARGUMENT((uint32_t)outcome) | IMSHM_REQUEST_END;
    bool written = IMSHM_LOAD(&header->level) && imcore_emit(m, first, words, 8, IMCORE_DROP);
    if (!written)
        IMCORE_TALLY(header, IMSHM_SPILL_FINISHED_TOKENS, r->output_tokens);
}
