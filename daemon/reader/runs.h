/* The fast path: runs of the commonest records, when nothing is amiss with them. A loop over a batch
 * writes one head many times, so only a head that differs from the last is looked up. */
#pragma once

#include "reader/bulk_records.h"

enum {
    SAMPLE_WORDS = 2,
    SPAN_WORDS = 3,
    OUTPUT_WORDS = 3,
    OBSERVATION_HEAD = IMSHM_OBSERVE | SAMPLE_WORDS << 8,
    INCREMENT_HEAD = IMSHM_ADD | SAMPLE_WORDS << 8,
    SPAN_HEAD = IMSHM_SPAN | SPAN_WORDS << 8,
    OUTPUT_HEAD = IMSHM_REQUEST_OUTPUT | OUTPUT_WORDS << 8
};

/* So many observations of one histogram in a row are sent as if they had been made in bulk. */
enum { FEWEST_GATHERED = 32 };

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

/* A guess from two of the heads, so that it costs next to nothing where it is wrong. */
static inline bool starts_one_histograms_run(const uint64_t *words, size_t most) {
    return (uint16_t)words[0] == OBSERVATION_HEAD && most >= FEWEST_GATHERED && words[SAMPLE_WORDS] == words[0] &&
           words[(size_t)(FEWEST_GATHERED - 1) * SAMPLE_WORDS] == words[0];
}

/* These return how many records they took, up to `most`. */
static inline size_t gather_values(const uint64_t *words, size_t most, double *values) {
    const uint64_t head = words[0];
    size_t count = 0;
    for (; count < most; count++) {
        const struct record *record = (const struct record *)&words[count * SAMPLE_WORDS];
        if (record->head != head || !is_valid_sample(record->sample.value))
            break;
        values[count] = record->sample.value;
    }
    return count;
}

static inline size_t decode_samples(const struct decoder *decoder, const uint64_t *words, size_t most,
                                    struct plain_sample *run) {
    uint64_t known_head = ~words[0];
    size_t count = 0;
    for (; count < most; count++) {
        const struct record *record = (const struct record *)&words[count * SAMPLE_WORDS];
        if (record->head != known_head && !names_its_series(decoder, record))
            break;
        if (record->head != known_head && count &&
            starts_one_histograms_run(&words[count * SAMPLE_WORDS], most - count))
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
        if (read_span(decoder, record, &run[count]))
            break;
    }
    return count;
}

/* Most of a step's requests have the same previous output and the same tokens, and so the same record. */
static inline size_t decode_like_outputs(const struct decoder *decoder, const uint64_t *words, size_t most,
                                         struct event *event) {
    const struct record *first = (const struct record *)words;
    if (!most || argument_of(first) > IMSHM_MAX_COUNT / RECORDS_MAX_STARTS)
        return 0;
    size_t count = 1;
    while (count < most && memcmp(&words[count * OUTPUT_WORDS], words, OUTPUT_WORDS * sizeof *words) == 0)
        count++;
    read_output(decoder, first, event);
    event->output.calls = (uint32_t)count;
    return count;
}

/* Adds the run that starts at `at` as one event, and returns its words; or returns 0 if none does. */
static inline size_t decode_run(const struct decoder *decoder, const uint64_t *words, size_t at, size_t starts,
                                struct run_items *items, struct decoded *out) {
    const uint64_t *first = &words[at];
    uint16_t head = (uint16_t)*first;
    size_t room = starts - at;
    if (starts_one_histograms_run(first, room / SAMPLE_WORDS) &&
        names_its_series(decoder, (const struct record *)first)) {
        size_t count = gather_values(first, room / SAMPLE_WORDS, out->next_value);
        decoded_add_values(out, IMSHM_REF_BLOCK(*first), count);
        return count * SAMPLE_WORDS;
    }
    struct event *event = out->next;
    size_t taken = 0;
    event->loss = LOSS_NONE;
    event->thread_id = decoder->thread_id;
    if (head == OUTPUT_HEAD) {
        taken = decode_like_outputs(decoder, first, room / OUTPUT_WORDS, event) * OUTPUT_WORDS;
    } else if (head == SPAN_HEAD) {
        struct plain_span *run = &items->spans[at / SPAN_WORDS];
        event->kind = EVENT_SPAN_RUN;
        event->run.spans = run;
        event->run.count = decode_spans(decoder, first, room / SPAN_WORDS, run);
        taken = event->run.count * SPAN_WORDS;
    } else if (head == OBSERVATION_HEAD || head == INCREMENT_HEAD) {
        struct plain_sample *run = &items->samples[at / SAMPLE_WORDS];
        event->kind = EVENT_SAMPLE_RUN;
        event->run.samples = run;
        event->run.count = decode_samples(decoder, first, room / SAMPLE_WORDS, run);
        taken = event->run.count * SAMPLE_WORDS;
    }
    out->next += taken != 0;
    return taken;
}
