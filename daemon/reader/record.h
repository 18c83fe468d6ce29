/* A record's layout, and the checks that its fields must pass. */
#pragma once

#include "base/alloc.h"
#include "reader/records.h"

#include <math.h>

/* Each record as it lies in a ring. A reader passes over any words beyond these. */
struct record {
    uint64_t head; /* argument << 16 | words << 8 | kind */
    union {
        struct {
            double value;
            uint64_t weight;
        } sample;
        struct {
            double value;
            uint64_t unix_ns;
        } exemplar; /* the labels follow */
        struct {
            uint64_t start_ns, end_ns;
        } span;
        struct {
            uint64_t previous_end_ns, start_ns, end_ns;
        } step;
        struct {
            uint32_t drafted, accepted;
        } verify;
        struct {
            uint32_t queried, hit;
        } prefix;
        struct {
            uint64_t id, begin_ns, scheduled_ns, first_ns, last_ns, end_ns;
            uint32_t prompt_tokens, output_tokens;
            union {
                struct {
                    uint32_t longest_gap_us, preemptions; /* of an end or a send; a client of 1.0 has neither */
                    struct proxied proxied;
                };
                struct {
                    uint64_t sent_ns, transfer; /* of a receive */
                };
            };
        } request; /* each milestone has as much of this as it has reached */
        struct {
            uint64_t previous_ns, time_ns;
        } output;
        struct {
            uint64_t id;
            uint32_t prompt_tokens, cached_tokens, new_prompt_tokens, new_cached_tokens;
        } prompt;
        struct {
            uint64_t id, preempted_ns, resumed_ns;
        } preemption;
        struct {
            uint64_t round, time_ns;
        } arrival;
        struct batch batch;
        uint64_t time_ns; /* of a wait for a CPU; or of a logged event or a set of outputs, which then follow */
        double logprob;
        uint64_t scheduler[4];
    };
} __attribute__((may_alias));

static_assert(sizeof(struct batch) == 40, "an event's batch is laid out as a record's");
static_assert(sizeof(struct proxied) == 40, "and so is what a proxy adds");

static inline unsigned kind_of(const struct record *record) {
    return record->head & 0xff;
}

static inline size_t words_of(const struct record *record) {
    return record->head >> 8 & 0xff;
}

static inline uint64_t argument_of(const struct record *record) {
    return record->head >> 16;
}

static inline enum entry_kind entry_kind_of(const struct decoder *decoder, const struct record *record) {
    const struct slot *slot = dictionary_find(decoder->dictionary, record->head);
    return slot ? slot->kind : ENTRY_NONE;
}

/* Why times that should be in order and in the past give no sample, or LOSS_NONE. */
__attribute__((always_inline)) static inline enum loss check_times(const struct decoder *decoder, const uint64_t *times,
                                                                   size_t count) {
    for (size_t i = 0; i < count; i++)
        if (times[i] - 1 >= decoder->latest_ns)
            return times[i] ? LOSS_FUTURE_TIME : LOSS_ZERO_TIME;
    for (size_t i = 1; i < count; i++)
        if (times[i] < times[i - 1])
            return LOSS_ORDER;
    return LOSS_NONE;
}

#define CHECK_TIMES(decoder, ...) \
    check_times(decoder, (const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__})))

static inline uint64_t our_time(const struct decoder *decoder, uint64_t time_ns) {
    return time_ns - decoder->clock_offset_ns;
}

static inline bool is_valid_amount(double value) {
    return IMSHM_AMOUNT_IS_VALID(imshm_bits(value));
}

static inline bool is_valid_sample(double value) {
    return fabs(value) <= SAMPLE_MAX_MAGNITUDE;
}

static inline enum loss check_verify(uint64_t drafted, uint32_t accepted) {
    if (IMSHM_VERIFY_IS_VALID(drafted, accepted))
        return LOSS_NONE;
    return accepted > drafted ? LOSS_OVER_ACCEPTED : LOSS_VALUE;
}

/* Fills in a span from a record that names a timer. Returns LOSS_NONE, or why it gives no sample. */
__attribute__((always_inline)) static inline enum loss read_span(const struct decoder *decoder,
                                                                 const struct record *record, struct plain_span *span) {
    uint64_t start_ns = record->span.start_ns;
    uint64_t end_ns = record->span.end_ns;
    if ((start_ns | end_ns) & IMSHM_IN_CYCLES)
        cycles_convert_span(decoder->cycles, decoder->clock_offset_ns, &start_ns, &end_ns);
    span->entry = IMSHM_REF_BLOCK(record->head);
    span->start_ns = our_time(decoder, start_ns);
    span->end_ns = our_time(decoder, end_ns);
    return CHECK_TIMES(decoder, start_ns, end_ns);
}

static inline enum loss read_output(const struct decoder *decoder, const struct record *record, struct event *event) {
    event->kind = EVENT_REQUEST_OUTPUT;
    event->output.tokens = (uint32_t)argument_of(record);
    event->output.calls = 1;
    event->output.gap_ns = record->output.time_ns - record->output.previous_ns;
    event->loss = CHECK_TIMES(decoder, record->output.previous_ns, record->output.time_ns);
    return argument_of(record) <= IMSHM_MAX_COUNT ? LOSS_NONE : LOSS_VALUE;
}
