#include "ingest/records.h"

#include "base/alloc.h"
#include "inference/records.h"
#include "ingest/dictionary.h"
#include "ingest/events.h"
#include "ingest/timeline.h"

/* The words that each kind needs, its first included. Kinds with no handler name a series. */
static const struct kind {
    size_t words;
    record_handler *handler;
    bool on_timeline;
} KINDS[] = {
    [IMSHM_ADD] = {2, NULL, false},
    [IMSHM_OBSERVE] = {2, NULL, false},
    [IMSHM_OBSERVE_MANY] = {3, NULL, false},
    [IMSHM_SPAN] = {3, NULL, false},
    [IMSHM_TOKENS] = {1, engine_tokens, false},
    [IMSHM_VERIFY] = {2, speculation_verify, false},
    [IMSHM_TICK] = {5, scheduler_tick, false},
    [IMSHM_REQUEST_BEGIN] = {3, request_begin, false},
    [IMSHM_REQUEST_ADMIT] = {4, request_admit, true},
    [IMSHM_REQUEST_FIRST] = {5, request_first_output, true},
    [IMSHM_REQUEST_OUTPUT] = {3, request_later_output, false},
    [IMSHM_REQUEST_END] = {8, request_end, true},
    [IMSHM_STEP] = {4, engine_step, true},
    [IMSHM_PREFIX_LOOKUP] = {2, engine_prefix_lookup, false},
    [IMSHM_DRAFT] = {2, speculation_draft, false},
    [IMSHM_LOG] = {3, NULL, false},
};

static uint64_t reference_in(const uint64_t *record) {
    return record[0] & ~UINT64_C(0xffff);
}
static bool names_a_series(unsigned kind) {
    return kind >= IMSHM_ADD && kind <= IMSHM_SPAN;
}

static enum loss apply_span(struct producer *producer, const struct ring_reader *ring, const struct binding *binding,
                            const uint64_t *times) {
    enum loss loss = engine_span(&producer->engine, binding->histogram, times);
    if (!loss)
        timeline_add(producer, ring, binding->type == IMSHM_PHASE ? SPAN_PHASE : SPAN_LANE, times[0], times[1])
            ->series = binding->series;
    return loss;
}

static enum loss apply_to_series(struct producer *producer, const struct ring_reader *ring, unsigned kind,
                                 const uint64_t *record) {
    const struct binding *binding = dictionary_find(&producer->dictionary, reference_in(record));
    if (!binding)
        return dictionary_explain_miss(&producer->dictionary, reference_in(record));
    if (!binding->series)
        return binding->refusal;
    double value = imshm_double(record[1]);

    if (kind == IMSHM_ADD) {
        if (binding->type != IMSHM_COUNTER)
            return LOSS_HANDLE;
        if (!IMSHM_AMOUNT_IS_VALID(record[1]))
            return LOSS_VALUE;
        binding->series->value += value;
        return LOSS_NONE;
    }
    if (!binding->histogram || (kind == IMSHM_SPAN) != (binding->type >= IMSHM_PHASE))
        return LOSS_HANDLE;
    if (kind == IMSHM_SPAN)
        return apply_span(producer, ring, binding, &record[1]);
    uint64_t weight = kind == IMSHM_OBSERVE ? 1 : record[2];
    if (!histogram_accepts(value) || weight > IMSHM_MAX_COUNT)
        return LOSS_VALUE;
    if (weight)
        histogram_observe(binding->histogram, value, (uint32_t)weight, producer->engine.epoch);
    return LOSS_NONE;
}

static enum loss apply(struct producer *producer, const struct ring_reader *ring, const uint64_t *record,
                       size_t words) {
    unsigned kind = record[0] & 0xff;
    if (kind >= COUNT_OF(KINDS) || !KINDS[kind].words)
        return LOSS_UNKNOWN_KIND;
    if (words < KINDS[kind].words)
        return LOSS_MALFORMED;
    if (names_a_series(kind))
        return apply_to_series(producer, ring, kind, record);
    if (kind == IMSHM_LOG)
        return event_log(producer, ring, record, words);
    enum loss loss = KINDS[kind].handler(&producer->engine, record[0] >> 16, &record[1]);
    if (!loss && KINDS[kind].on_timeline)
        timeline_note(producer, ring, record);
    return loss;
}

/* The commonest record, when nothing is amiss with it. Anything else takes the general way. */
static inline bool observe_plainly(const struct producer *producer, const uint64_t *record) {
    if ((uint16_t)record[0] != (IMSHM_OBSERVE | 2 << 8))
        return false;
    const struct binding *binding = dictionary_find(&producer->dictionary, reference_in(record));
    double value = imshm_double(record[1]);
    if (!binding || !binding->histogram || binding->type >= IMSHM_PHASE || !histogram_accepts(value))
        return false;
    histogram_observe(binding->histogram, value, 1, producer->engine.epoch);
    return true;
}

static_assert(LOSS_COUNT <= 64, "losses_logged has a bit for each");

__attribute__((cold)) static void count_loss(struct producer *producer, enum loss loss, const uint64_t *record) {
    struct binding *binding =
        names_a_series(record[0] & 0xff) ? dictionary_find(&producer->dictionary, reference_in(record)) : NULL;
    uint64_t *logged = binding ? &binding->losses_logged : &producer->losses_logged, bit = UINT64_C(1) << loss;
    /* Asking the log whether a subject is new costs far more than a record does. */
    if (*logged & bit)
        producer_count_loss_quietly(producer, loss, 1);
    else
        producer_count_loss(producer, loss, 1, binding && binding->series ? binding->series->family->spec.name : NULL);
    *logged |= bit;
}

size_t records_apply(struct producer *producer, const struct ring_reader *ring, const uint64_t *words, size_t starts,
                     size_t count) {
    size_t at = 0, applied = 0;
    while (at < starts) {
        size_t length = words[at] >> 8 & 0xff;
        if (!length || length > count - at) {
            producer->damage = LOSS_CORRUPT;
            break;
        }
        enum loss loss = observe_plainly(producer, &words[at]) ? LOSS_NONE : apply(producer, ring, &words[at], length);
        if (loss)
            count_loss(producer, loss, &words[at]);
        else
            applied++;
        at += length;
    }
    producer->applied += applied;
    producer->ingest->records->value += (double)applied;
    return at;
}
