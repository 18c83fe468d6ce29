/* The fast path: runs of the commonest records, when nothing is amiss with them. A loop over a batch
 * writes one head many times, so only a head that differs from the last is looked up. */
#pragma once

#include "reader/record.h"

enum {
    SAMPLE_WORDS = 2,
    SPAN_WORDS = 3,
    OBSERVATION_HEAD = IMSHM_OBSERVE | SAMPLE_WORDS << 8,
    INCREMENT_HEAD = IMSHM_ADD | SAMPLE_WORDS << 8,
    SPAN_HEAD = IMSHM_SPAN | SPAN_WORDS << 8
};

/* Room for the items of a chunk's runs, each at the place that its record's offset gives it. */
struct run_items {
    struct plain_sample samples[RECORDS_MAX_STARTS / SAMPLE_WORDS];
    struct plain_span spans[RECORDS_MAX_STARTS / SPAN_WORDS];
};

static inline bool names_its_series(const struct decoder *decoder, const struct record *record) {
    if ((uint16_t)record->head == OBSERVATION_HEAD)
        return entry_kind_of(decoder, record) == ENTRY_HISTOGRAM;
    return (uint16_t)record->head == INCREMENT_HEAD && entry_kind_of(decoder, record) == ENTRY_COUNTER;
}

static inline bool names_its_timer(const struct decoder *decoder, const struct record *record) {
    enum entry_kind kind = (uint16_t)record->head == SPAN_HEAD ? entry_kind_of(decoder, record) : ENTRY_NONE;
    return entry_is_timer(kind);
}

/* These two return how many records they took, up to `most`. */
static inline size_t decode_samples(const struct decoder *decoder, const uint64_t *words, size_t most,
                                    struct plain_sample *run) {
    uint64_t known_head = ~words[0];
    size_t count = 0;
    for (; count < most; count++) {
        const struct record *record = (const struct record *)&words[count * SAMPLE_WORDS];
        if (record->head != known_head && !names_its_series(decoder, record))
            break;
        known_head = record->head;
        bool is_increment = kind_of(record) == IMSHM_ADD;
        if (is_increment ? !is_valid_amount(record->sample.value) : !is_valid_sample(record->sample.value))
            break;
        run[count].entry = IMSHM_REF_BLOCK(known_head);
        run[count].is_increment = is_increment;
        run[count].value = record->sample.value;
    }
    return count;
}

static inline size_t decode_spans(const struct decoder *decoder, const uint64_t *words, size_t most,
                                  struct plain_span *run) {
    uint64_t known_head = ~words[0];
    size_t count = 0;
    for (; count < most; count++) {
        const struct record *record = (const struct record *)&words[count * SPAN_WORDS];
        if (record->head != known_head && !names_its_timer(decoder, record))
            break;
        known_head = record->head;
        if (CHECK_TIMES(decoder, record->span.start_ns, record->span.end_ns))
            break;
        run[count].entry = IMSHM_REF_BLOCK(known_head);
        run[count].start_ns = our_time(decoder, record->span.start_ns);
        run[count].end_ns = our_time(decoder, record->span.end_ns);
    }
    return count;
}

/* Returns the words of the run that starts at `at`, or 0 if none does. */
static inline size_t decode_run(const struct decoder *decoder, const uint64_t *words, size_t at, size_t starts,
                                struct run_items *items, struct event *event) {
    uint16_t head = (uint16_t)words[at];
    if (head == SPAN_HEAD) {
        struct plain_span *run = &items->spans[at / SPAN_WORDS];
        event->kind = EVENT_SPAN_RUN;
        event->run.spans = run;
        event->run.count = decode_spans(decoder, &words[at], (starts - at) / SPAN_WORDS, run);
        return event->run.count * SPAN_WORDS;
    }
    if (head != OBSERVATION_HEAD && head != INCREMENT_HEAD)
        return 0;
    struct plain_sample *run = &items->samples[at / SAMPLE_WORDS];
    event->kind = EVENT_SAMPLE_RUN;
    event->run.samples = run;
    event->run.count = decode_samples(decoder, &words[at], (starts - at) / SAMPLE_WORDS, run);
    return event->run.count * SAMPLE_WORDS;
}
