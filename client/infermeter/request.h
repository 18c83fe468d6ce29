/* More about requests: their names, preemptions, hand-offs to another process, a finished one in a
 * single call, and the prefix cache. */
#ifndef INFERMETER_REQUEST_H
#define INFERMETER_REQUEST_H

#include <infermeter.h>

/* What this header keeps in a request's reserved words, which a begin clears. */
struct __attribute__((packed, may_alias)) imcore_request_notes {
    uint32_t longest_gap_us; /* an end reads this and the next by their places */
    uint32_t preemptions;    /* since it began or was received */
    uint32_t counted_prompt_tokens;
    uint32_t counted_cached_tokens;
    uint32_t is_preempted : 1;
    uint32_t clock_id : 31; /* that it was sent on */
    uint64_t since_ns;      /* when it was preempted or sent */
    uint64_t transfer;      /* tells this transfer from any other */
};

static_assert(sizeof(struct imcore_request_notes) == sizeof((infermeter_request *)0)->reserved, "ABI");

#define IMCORE_NOTES(r) ((struct imcore_request_notes *)(void *)(r)->reserved)

/* A request's state between a send and a receive. */
enum { IMCORE_SENT = IMCORE_ENDED + 1 };

/* The length of a traceparent of version 00, and the byte after it, which a later version may have. */
enum { IMCORE_TRACEPARENT_BYTES = 56 };

/* The segment, if it is recording and `r` is open in it. */
IMCORE_HOT struct imshm_header *imcore_active_for(infermeter *m, const infermeter_request *r) {
    struct imshm_header *header = imcore_active(m);
    return header && imcore_check_open(m, header, r->state) ? header : NULL;
}

/* Names an open request. `id` is the one that its client sees: any text, cut after 128 bytes.
 * `traceparent` is the value of that HTTP header. Either may be NULL, which leaves it as it was. */
static inline void infermeter_request_identify(infermeter *m, infermeter_request *r, const char *id,
                                               const char *traceparent) {
    if (!imcore_active_for(m, r))
        return;
    uint64_t words[1 + (IMSHM_MAX_ID_BYTES + IMCORE_TRACEPARENT_BYTES + 2 + 7) / 8] = {r->id};
    char *text = (char *)&words[1];
    size_t id_bytes = 0;
    for (; id && id[id_bytes] && id_bytes < IMSHM_MAX_ID_BYTES; id_bytes++)
        text[id_bytes] = id[id_bytes];
    bool was_cut = id && id[id_bytes];
    size_t end = id_bytes + 1;
    for (size_t i = 0; traceparent && traceparent[i] && i < IMCORE_TRACEPARENT_BYTES; i++)
        text[end++] = traceparent[i];
    imcore_emit(m, IMSHM_ARGUMENT(was_cut) | IMSHM_REQUEST_NAME, words, 2 + (uint32_t)end / 8, IMCORE_DROP);
}

static inline uint32_t imcore_excess(uint32_t count, uint32_t counted) {
    return count > counted ? count - counted : 0;
}

/* The prompt's size, and how much of it a cache held, when they are learnt after the begin. No token
 * is counted twice, whatever the begin or an earlier call said. */
static inline void infermeter_request_prompt(infermeter *m, infermeter_request *r, uint32_t prompt_tokens,
                                             uint32_t cached_tokens) {
    struct imshm_header *header = imcore_active_for(m, r);
    if (!header)
        return;
    if (prompt_tokens > IMSHM_MAX_COUNT || cached_tokens > prompt_tokens) {
        IMCORE_TALLY(header, IMSHM_INVALID_VALUE, 1);
        return;
    }
    struct imcore_request_notes *notes = IMCORE_NOTES(r);
    if (r->prompt_tokens <= IMSHM_MAX_COUNT)
        notes->counted_prompt_tokens += imcore_excess(r->prompt_tokens, notes->counted_prompt_tokens);
    uint32_t new_prompt = imcore_excess(prompt_tokens, notes->counted_prompt_tokens);
    uint32_t new_cached = imcore_excess(cached_tokens, notes->counted_cached_tokens);
    notes->counted_prompt_tokens += new_prompt;
    notes->counted_cached_tokens += new_cached;
    r->prompt_tokens = prompt_tokens;
    uint64_t words[] = {r->id, IMSHM_PAIR(prompt_tokens, cached_tokens), IMSHM_PAIR(new_prompt, new_cached)};
    bool written = imcore_emit(m, IMSHM_REQUEST_PROMPT, words, 3, IMCORE_DROP);
    if (written)
        return;
    IMCORE_TALLY(header, IMSHM_SPILL_PROMPT_TOKENS, new_prompt);
    IMCORE_TALLY(header, IMSHM_SPILL_CACHED_TOKENS, new_cached);
}

/* The scheduler has set the request aside. It stays open, and may resume, be sent or end. */
static inline void infermeter_request_preempted(infermeter *m, infermeter_request *r, uint64_t t) {
    struct imcore_request_notes *notes = IMCORE_NOTES(r);
    struct imshm_header *header = imcore_active_for(m, r);
    if (!header) {
        /* If the level rises, its resume is no mistake, and its wait is not taken for service. */
        if (m && r->state == m->process.id && !notes->is_preempted)
            notes->preemptions++;
        notes->is_preempted = 1;
        if (r->state != IMCORE_SENT)
            notes->since_ns = 0;
        return;
    }
    /* An output since the last preemption shows that it has run again, though nobody said so. */
    if (notes->is_preempted && r->last_ns <= notes->since_ns) {
        IMCORE_TALLY(header, IMSHM_INVALID_RESUME, 1);
        return;
    }
    notes->is_preempted = 1;
    notes->since_ns = t;
    notes->preemptions++;
    uint64_t words[] = {r->id, t};
    bool written = imcore_emit(m, IMSHM_ARGUMENT(notes->preemptions) | IMSHM_REQUEST_PREEMPT, words, 2, IMCORE_DROP);
    if (!written)
        IMCORE_TALLY(header, IMSHM_SPILL_PREEMPTIONS, 1);
}

static inline void infermeter_request_resumed(infermeter *m, infermeter_request *r, uint64_t t) {
    struct imcore_request_notes *notes = IMCORE_NOTES(r);
    struct imshm_header *header = imcore_active_for(m, r);
    bool was_preempted = notes->is_preempted;
    notes->is_preempted = 0;
    if (!header)
        return;
    uint64_t words[] = {r->id, notes->since_ns, t};
    if (was_preempted)
        imcore_emit(m, IMSHM_ARGUMENT(notes->preemptions) | IMSHM_REQUEST_RESUME, words, 3, IMCORE_DROP);
    else
        IMCORE_TALLY(header, IMSHM_INVALID_RESUME, 1);
}

/* Tells this monotonic clock from another host's or time namespace's, by when it started on the wall
 * clock. The coarse clocks move together at each tick, so their difference is exact, and they never
 * need a system call. */
static inline uint32_t imcore_clock_id(void) {
    uint64_t started_ns = 0;
    for (int attempt = 0; attempt < 4; attempt++) {
        uint64_t monotonic_ns = imcore_clock_ns(CLOCK_MONOTONIC_COARSE);
        started_ns = imcore_clock_ns(CLOCK_REALTIME_COARSE) - monotonic_ns;
        if (imcore_clock_ns(CLOCK_MONOTONIC_COARSE) == monotonic_ns)
            break;
    }
    return (uint32_t)(imshm_hash(&started_ns, sizeof started_ns) >> 33);
}

/* Moves an open request to `next_state`, even at level off. Returns the segment, or NULL if it was not open. */
static inline struct imshm_header *imcore_take_open(infermeter *m, infermeter_request *r, uint64_t next_state) {
    struct imshm_header *header = imcore_header(m);
    if (!header || header == &m->inherited.off)
        return NULL;
    /* Pairs with the swap in a thread that races to end it: only one of us finds it open. */
    uint64_t state = __sync_val_compare_and_swap(&r->state, m->process.id, next_state);
    return imcore_check_open(m, header, state) ? header : NULL;
}

/* The request leaves this process. Copy the bytes of `r` to the next one, after this call. If that
 * fails, take the request back with infermeter_request_receive. */
static inline void infermeter_request_send(infermeter *m, infermeter_request *r, uint64_t t) {
    struct imshm_header *header = imcore_take_open(m, r, IMCORE_SENT);
    if (!header)
        return;
    struct imcore_request_notes *notes = IMCORE_NOTES(r);
    notes->is_preempted = 0;
    notes->clock_id = imcore_clock_id() & INT32_MAX;
    notes->since_ns = t;
    notes->transfer = m->process.id + r->id;
    /* Even at level off, or it would be taken for abandoned. */
    IMCORE_TALLY(header, IMSHM_REQUESTS_SENT, 1);
    uint64_t sizes = IMSHM_PAIR(r->prompt_tokens, r->output_tokens);
    uint64_t delays = IMSHM_PAIR(notes->longest_gap_us, notes->preemptions);
    uint64_t words[] = {r->id, r->begin_ns, r->scheduled_ns, r->first_ns, r->last_ns, t, sizes, delays};
    if (IMSHM_LOAD(&header->level))
        imcore_emit(m, IMSHM_REQUEST_SEND, words, 8, IMCORE_DROP);
}

/* Times from another clock mean nothing here. So it has begun just now, or as long ago as it has been
 * decoding, which keeps its time for each token true. */
static inline void imcore_start_later_leg(infermeter_request *r, uint64_t t) {
    uint64_t decoded_ns = r->output_tokens ? r->last_ns - r->first_ns : 0;
    r->id |= IMSHM_LATER_LEG;
    r->begin_ns = decoded_ns < t ? t - decoded_ns : 0;
    r->scheduled_ns = r->scheduled_ns ? r->begin_ns : 0;
    r->first_ns = r->output_tokens ? r->begin_ns : 0;
    r->last_ns = r->output_tokens ? t : 0;
    IMCORE_NOTES(r)->since_ns = 0;
}

/* Goes on with a request whose bytes came from its sender. Identify it again: its name does not travel. */
static inline void infermeter_request_receive(infermeter *m, infermeter_request *r, uint64_t t) {
    struct imshm_header *header = imcore_active(m);
    if (!header && r->state == IMCORE_SENT)
        r->state = IMCORE_UNTRACKED;
    if (!header || r->state == IMCORE_UNTRACKED)
        return;
    if (r->state != IMCORE_SENT) {
        IMCORE_TALLY(header, IMSHM_INVALID_RECEIVE, 1);
        return;
    }
    struct imcore_request_notes *notes = IMCORE_NOTES(r);
    uint64_t id = IMCORE_TALLY(header, IMSHM_REQUESTS_BEGUN, 1) + 1;
    r->id = id | (r->id & IMSHM_LATER_LEG);
    r->state = m->process.id;
    notes->is_preempted = 0;
    notes->preemptions = 0;
    if (notes->clock_id != imcore_clock_id())
        imcore_start_later_leg(r, t);
    uint64_t sizes = IMSHM_PAIR(r->prompt_tokens, r->output_tokens);
    uint64_t words[] = {r->id, r->begin_ns, r->scheduled_ns, r->first_ns,    r->last_ns,
                        t,     sizes,       notes->since_ns, notes->transfer};
    bool written = imcore_emit(m, IMSHM_REQUEST_RECEIVE, words, 9, IMCORE_DROP);
    if (!written)
        IMCORE_TALLY(header, IMSHM_SPILL_RECEIVED, 1);
}

/* Ends a request that was refused as its client's mistake, such as a prompt that is too long. Its
 * outcome is an error, but one that no objective and no alert holds against the engine. */
static inline void infermeter_request_refuse(infermeter *m, infermeter_request *r, uint64_t t) {
    struct imshm_header *header = imcore_take_open(m, r, IMCORE_ENDED);
    if (!header)
        return;
    IMCORE_TALLY(header, IMSHM_REQUESTS_REFUSED, 1);
    /* Ending a copy leaves no other thread a chance to end it first. */
    infermeter_request ours;
    size_t after_state = offsetof(infermeter_request, id);
    memcpy((char *)&ours + after_state, (char *)r + after_state, sizeof ours - after_state);
    ours.state = m->process.id;
    infermeter_request_end(m, &ours, INFERMETER_ERROR, t);
}

/* Counts outputs whose logits held a NaN, which is how a bad GPU often shows. A count of 0 makes the
 * metric appear. */
IMCORE_HOT void infermeter_nan_outputs(infermeter *m, uint32_t count) {
    struct imshm_header *header = imcore_active(m);
    if (!header)
        return;
    bool written = imcore_emit(m, IMSHM_ARGUMENT(count) | IMSHM_NAN_OUTPUTS, NULL, 0, IMCORE_SPILL);
    if (written)
        return;
    if (count <= IMSHM_MAX_COUNT)
        IMCORE_TALLY(header, IMSHM_SPILL_NAN, count);
    IMCORE_TALLY(header, count <= IMSHM_MAX_COUNT ? IMSHM_SPILLED : IMSHM_INVALID_VALUE, 1);
}

/* Start from all zeros. Times are CLOCK_MONOTONIC nanoseconds, and 0 for a milestone not reached. */
typedef struct {
    uint64_t begin_ns;
    uint64_t scheduled_ns;
    uint64_t first_output_ns;
    uint64_t last_output_ns;
    uint64_t end_ns;
    uint32_t prompt_tokens;
    uint32_t output_tokens;
    uint32_t reserved[12];
} infermeter_request_timings;

static_assert(sizeof(infermeter_request_timings) == 96 && offsetof(infermeter_request_timings, reserved) == 48, "ABI");

/* For an engine that learns of a request only when it is over. It counts the tokens too, and gives
 * every figure but the output gap and inter-token latency, which need each output's time. */
static inline void infermeter_request_finished(infermeter *m, const infermeter_request_timings *timings,
                                               infermeter_outcome outcome) {
    infermeter_request r;
    if (!infermeter_enabled(m))
        return;
    infermeter_request_begin(m, &r, timings->prompt_tokens, timings->begin_ns);
    if (timings->scheduled_ns)
        infermeter_request_scheduled(m, &r, timings->scheduled_ns);
    if (timings->output_tokens) {
        infermeter_request_output(m, &r, timings->output_tokens, timings->first_output_ns);
        r.last_ns = timings->last_output_ns;
    }
    infermeter_request_end(m, &r, outcome, timings->end_ns);
}

/* One look into the prefix cache: the tokens asked for, and how many of them it held. */
IMCORE_HOT void infermeter_prefix_lookup(infermeter *m, uint32_t queried_tokens, uint32_t hit_tokens) {
    struct imshm_header *header = imcore_active(m);
    if (!header)
        return;
    uint64_t pair = IMSHM_PAIR(queried_tokens, hit_tokens);
    bool written = imcore_emit(m, IMSHM_PREFIX_LOOKUP, &pair, 1, IMCORE_SPILL);
    if (written)
        return;
    bool valid = queried_tokens <= IMSHM_MAX_COUNT && hit_tokens <= queried_tokens;
    if (valid) {
        IMCORE_TALLY(header, IMSHM_SPILL_PREFIX_QUERIED, queried_tokens);
        IMCORE_TALLY(header, IMSHM_SPILL_PREFIX_HIT, hit_tokens);
    }
    IMCORE_TALLY(header, valid ? IMSHM_SPILLED : IMSHM_INVALID_VALUE, 1);
}

#endif
