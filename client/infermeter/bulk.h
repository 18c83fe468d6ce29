/* Many calls as one. Each gives the figures that its single calls would, and is counted as those are.
 *
 *     infermeter_observe_all(m, latency, seconds, count);
 *
 *     infermeter_output outputs[BATCH];
 *     for (size_t i = 0; i < running; i++)
 *         outputs[i] = (infermeter_output){.request = &requests[i], .tokens = 1};
 *     infermeter_output_all(m, outputs, running, infermeter_now(m));
 *
 * The daemon of 0.1.0 cannot read these records, and counts them as unknown. */
#ifndef INFERMETER_BULK_H
#define INFERMETER_BULK_H

#include <infermeter.h>

/* Writes a record that stands for `calls` calls, or counts them all as dropped. Returns whether there was room. */
static inline bool imcore_emit_bulk(infermeter *m, uint64_t first, const void *rest, uint32_t words, uint32_t calls) {
    struct imshm_ring *ring = imcore_claim(m, words + 1, calls);
    if (!ring)
        return false;
    uint64_t head = IMSHM_LOAD(&ring->head);
    uint64_t *record = IMSHM_RING_AT(ring, m->inherited.ring_bytes, head);
    size_t bytes = (size_t)words * 8;
    __asm__("" : "+r"(bytes)); /* or gcc, knowing its range, copies with an instruction that is slow to start */
    record[0] = first | (uint64_t)(words + 1) << 8;
    memcpy(record + 1, rest, bytes);
    /* Pairs with the reader's acquire of `head`: it never sees a record half written. */
    IMSHM_RELEASE(&ring->head, head + 8 + bytes);
    IMCORE_LEAVE(ring);
    return true;
}

/* As infermeter_observe for each of `values`, in half the room. */
static inline void infermeter_observe_all(infermeter *m, infermeter_histogram_id histogram, const double *values,
                                          size_t count) {
    if (!imcore_active(m) || !histogram.ref)
        return;
    for (size_t done = 0; done < count;) {
        uint32_t some = (uint32_t)IMCORE_MIN(count - done, (size_t)IMSHM_MAX_RECORD_WORDS - 1);
        imcore_emit_bulk(m, histogram.ref | IMSHM_OBSERVE_ALL, values + done, some, some);
        done += some;
    }
}

/* What one request got from a step. Start from all zeros. */
typedef struct {
    infermeter_request *request; /* or NULL, for tokens or a verify that belong to none */
    uint32_t tokens;             /* 0 is no output */
    uint32_t drafted;            /* these two are as for infermeter_spec_verify; 0 and 0 is no verify */
    uint32_t accepted;
    uint32_t reserved;
} infermeter_output;

static_assert(sizeof(infermeter_output) == 24 && offsetof(infermeter_output, reserved) == 20, "ABI");

/* Most of a step's outputs are alike, and so are its verifies. So a record lists each set of like ones once.
 * The last two keep a set's tokens below IMSHM_MAX_COUNT. */
enum { IMCORE_OPEN_SETS = 8, IMCORE_RECORD_SETS = 32, IMCORE_OUTPUTS_AT_ONCE = 1 << 15, IMCORE_SET_TOKENS = 1 << 15 };

struct imcore_set {
    uint64_t key;    /* the previous output's time, or the tokens drafted */
    uint32_t amount; /* the tokens output, or accepted */
    uint32_t size;
};

struct imcore_sets {
    struct imcore_set open[IMCORE_OPEN_SETS]; /* by amount: the set that last took one */
    unsigned kind;                            /* IMSHM_OUTPUTS or IMSHM_VERIFIES */
    uint32_t closed_count;
    struct {
        uint64_t time_ns;
        struct imcore_set closed[IMCORE_RECORD_SETS];
    } record;
};

static inline void imcore_start_sets(struct imcore_sets *sets, unsigned kind, uint64_t t) {
    memset(sets->open, 0, sizeof sets->open);
    sets->kind = kind;
    sets->closed_count = 0;
    sets->record.time_ns = t;
}

/* Writes the closed sets as one record. With no room, their totals are kept as their single calls' would be. */
IMCORE_WARM void imcore_write_sets(infermeter *m, struct imshm_header *header, struct imcore_sets *sets) {
    const struct imcore_set *closed = sets->record.closed;
    uint32_t words = 2 * sets->closed_count;
    uint32_t calls = 0;
    uint64_t keys = 0;
    uint64_t amounts = 0;
    for (const struct imcore_set *set = closed; set < closed + sets->closed_count; set++) {
        calls += set->size;
        keys += set->key * set->size;
        amounts += (uint64_t)set->amount * set->size;
    }
    sets->closed_count = 0;
    if (sets->kind == IMSHM_OUTPUTS) {
        if (!imcore_emit_bulk(m, IMSHM_OUTPUTS, &sets->record, 1 + words, calls))
            IMCORE_TALLY(header, IMSHM_SPILL_GENERATED_TOKENS, amounts);
    } else if (!imcore_emit_bulk(m, IMSHM_VERIFIES, closed, words, calls)) {
        IMCORE_TALLY(header, IMSHM_SPILL_VERIFIES, calls);
        IMCORE_TALLY(header, IMSHM_SPILL_DRAFTED, keys);
        IMCORE_TALLY(header, IMSHM_SPILL_ACCEPTED, amounts);
    }
}

static inline void imcore_close_set(infermeter *m, struct imshm_header *header, struct imcore_sets *sets,
                                    const struct imcore_set *set) {
    if (!set->size)
        return;
    if (sets->closed_count == IMCORE_RECORD_SETS)
        imcore_write_sets(m, header, sets);
    sets->record.closed[sets->closed_count++] = *set;
}

IMCORE_HOT void imcore_add_to_sets(infermeter *m, struct imshm_header *header, struct imcore_sets *sets, uint64_t key,
                                   uint32_t amount) {
    struct imcore_set *set = &sets->open[amount % IMCORE_OPEN_SETS];
    if (!IMCORE_LIKELY(set->key == key && set->amount == amount)) {
        imcore_close_set(m, header, sets, set);
        set->key = key;
        set->amount = amount;
        set->size = 0;
    }
    set->size++;
}

static inline void imcore_finish_sets(infermeter *m, struct imshm_header *header, struct imcore_sets *sets) {
    for (int i = 0; i < IMCORE_OPEN_SETS; i++)
        imcore_close_set(m, header, sets, &sets->open[i]);
    if (sets->closed_count)
        imcore_write_sets(m, header, sets);
}

/* What infermeter_request_output notes of a later output. Returns the time of the one before. */
IMCORE_HOT uint64_t imcore_note_output(infermeter_request *r, uint32_t tokens, uint64_t t) {
    uint64_t previous_ns = r->last_ns;
    /* Few gaps are their request's longest, so most need no division. */
    if (!IMCORE_LIKELY(t - previous_ns < (uint64_t)r->reserved[0] * 1000 + 1000))
        r->reserved[0] = (uint32_t)IMCORE_MIN((t - previous_ns) / 1000, (uint64_t)UINT32_MAX);
    r->output_tokens += tokens;
    r->last_ns = t;
    return previous_ns;
}

/* A request's first output, one that belongs to no request, and whatever is amiss. */
IMCORE_WARM void imcore_output_alone(infermeter *m, const infermeter_output *output, uint64_t t) {
    if (output->request)
        infermeter_request_output(m, output->request, output->tokens, t);
    else
        infermeter_tokens(m, output->tokens);
}

IMCORE_WARM void imcore_write_outputs(infermeter *m, struct imshm_header *header, const infermeter_output *outputs,
                                      size_t count, uint64_t t) {
    const uint64_t open = m->process.id;
    struct imcore_sets later;
    struct imcore_sets verifies;
    imcore_start_sets(&later, IMSHM_OUTPUTS, t);
    imcore_start_sets(&verifies, IMSHM_VERIFIES, 0);
    for (const infermeter_output *output = outputs; output < outputs + count; output++) {
        infermeter_request *r = output->request;
        uint32_t tokens = output->tokens;
        if (IMCORE_LIKELY(r && r->state == open && r->output_tokens && tokens - 1 < IMCORE_SET_TOKENS))
            imcore_add_to_sets(m, header, &later, imcore_note_output(r, tokens, t), tokens);
        else if (tokens)
            imcore_output_alone(m, output, t);
        if (IMCORE_LIKELY(!(output->drafted | output->accepted)))
            continue;
        if (IMCORE_LIKELY(IMSHM_VERIFY_IS_VALID(output->drafted, output->accepted)))
            imcore_add_to_sets(m, header, &verifies, output->drafted, output->accepted);
        else
            infermeter_spec_verify(m, output->drafted, output->accepted);
    }
    imcore_finish_sets(m, header, &later);
    imcore_finish_sets(m, header, &verifies);
}

/* A whole step's outputs and verifies: as infermeter_request_output and infermeter_spec_verify for each. */
static inline void infermeter_output_all(infermeter *m, const infermeter_output *outputs, size_t count, uint64_t t) {
    struct imshm_header *header = imcore_active(m);
    for (size_t done = 0; header && done < count; done += IMCORE_OUTPUTS_AT_ONCE)
        imcore_write_outputs(m, header, outputs + done, IMCORE_MIN(count - done, (size_t)IMCORE_OUTPUTS_AT_ONCE), t);
    for (size_t i = 0; !header && i < count; i++)
        if (outputs[i].tokens)
            imcore_output_alone(m, &outputs[i], t); /* at level off, a request still notes that it missed one */
}

#endif
