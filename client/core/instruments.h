/* Counters, gauges and histograms under the caller's own names.
 *
 * Registering is slow: do it once and keep the result. The same arguments give the same series.
 * `labels` is key, value, key, value, ..., NULL; or NULL for none. A refused registration returns
 * a zero value, with which calls do nothing. */
#pragma once

#include "lifecycle.h"

/* clang-format off */
typedef struct { uint64_t ref; } infermeter_counter_id;
typedef struct { uint64_t ref; } infermeter_gauge_id;
typedef struct { uint64_t ref; } infermeter_histogram_id;

/* How the values that live producers have set become one series. PER_PRODUCER merges nothing: each
 * producer's series gains the label pid. */
typedef enum {
    INFERMETER_GAUGE_LAST, INFERMETER_GAUGE_SUM, INFERMETER_GAUGE_MIN, INFERMETER_GAUGE_MAX, INFERMETER_GAUGE_PER_PRODUCER
} infermeter_gauge_mode;
/* clang-format on */

static inline infermeter_counter_id infermeter_counter(infermeter *m, const char *name, const char *help,
                                                       const char *const *labels) {
    infermeter_counter_id counter = {imcore_register(m, IMSHM_COUNTER, 0, name, help, labels, NULL, 0)};
    return counter;
}

static inline infermeter_gauge_id infermeter_gauge(infermeter *m, const char *name, const char *help,
                                                   const char *const *labels, infermeter_gauge_mode mode) {
    infermeter_gauge_id gauge = {imcore_register(m, IMSHM_GAUGE, mode, name, help, labels, NULL, 0)};
    return gauge;
}

/* `bounds` are ascending, inclusive upper bounds, or NULL for a default suited to seconds. They
 * shape the Prometheus buckets only: quantiles in the snapshot do not depend on them. */
static inline infermeter_histogram_id infermeter_histogram(infermeter *m, const char *name, const char *help,
                                                           const char *const *labels, const double *bounds,
                                                           size_t count) {
    infermeter_histogram_id histogram = {imcore_register(m, IMSHM_HISTOGRAM, 0, name, help, labels, bounds, count)};
    return histogram;
}

/* A histogram that /metrics shows as a count and a sum only. */
static inline infermeter_histogram_id infermeter_summary(infermeter *m, const char *name, const char *help,
                                                         const char *const *labels) {
    infermeter_histogram_id summary = {imcore_register(m, IMSHM_SUMMARY, 0, name, help, labels, NULL, 0)};
    return summary;
}

/* The cell of a series, or NULL, counted, if it was removed or belongs to another handle. */
IMCORE_HOT struct imshm_entry *imcore_cell(infermeter *m, struct imshm_header *header, uint64_t ref) {
    struct imshm_entry *cell = IMSHM_ENTRY(header, IMSHM_REF_BLOCK(ref));
    bool in_range = IMSHM_REF_BLOCK(ref) < IMSHM_LOAD(&m->inherited.dictionary_end) / IMSHM_BLOCK_BYTES;
    if (IMCORE_LIKELY(in_range && IMSHM_LOAD(&cell->tag) == IMSHM_REF_TAG(ref, IMSHM_LIVE)))
        return cell;
    IMCORE_TALLY(header, IMSHM_INVALID_HANDLE, 1);
    return NULL;
}

/* The same, and it stays that series' cell until imshm_unpin. */
IMCORE_COLD struct imshm_entry *imcore_pin_cell(infermeter *m, struct imshm_header *header, uint64_t ref) {
    struct imshm_entry *cell = imcore_cell(m, header, ref); /* first, so that we pin nothing but an entry */
    if (!cell)
        return NULL;
    uint32_t tag = imshm_pin(cell);
    if (tag == IMSHM_REF_TAG(ref, IMSHM_LIVE))
        return cell;
    imshm_unpin(cell);
    IMCORE_TALLY(header, IMSHM_INVALID_HANDLE, 1);
    return NULL;
}

/* The daemon looks at the counters' cells when it acquires a new SPILLED. */
IMCORE_COLD void imcore_spill_amount(infermeter *m, struct imshm_header *header, uint64_t ref, uint64_t bits) {
    struct imshm_entry *cell = imcore_pin_cell(m, header, ref);
    if (!cell)
        return;
    bool valid = IMSHM_AMOUNT_IS_VALID(bits);
    if (valid)
        imshm_add_double(&cell->value, imshm_double(bits));
    imshm_unpin(cell);
    IMCORE_TALLY(header, valid ? IMSHM_SPILLED : IMSHM_INVALID_VALUE, 1);
}

/* Never lost to a full ring. A negative, infinite or NaN amount is counted as invalid. */
IMCORE_HOT void infermeter_add(infermeter *m, infermeter_counter_id counter, double amount) {
    struct imshm_header *header = imcore_active(m);
    if (!header || !counter.ref)
        return;
    uint64_t bits = imshm_bits(amount);
    bool written = imcore_emit(m, counter.ref | IMSHM_ADD, &bits, 1, IMCORE_SPILL);
    if (!written)
        imcore_spill_amount(m, header, counter.ref, bits);
}

IMCORE_HOT void imcore_write_cell(struct imshm_entry *cell, double value, bool relative) {
    if (relative)
        imshm_add_double(&cell->value, value);
    else
        IMSHM_STORE(&cell->value, imshm_bits(value));
    bool timed = IMSHM_LOAD(&cell->gauge_mode) == INFERMETER_GAUGE_LAST;
    uint64_t stamp = timed ? imcore_clock_ns(CLOCK_MONOTONIC) : IMSHM_LOAD(&cell->stamp) + 1;
    /* Pairs with the daemon's acquire: the value that it then reads is at least this new. */
    IMSHM_RELEASE(&cell->stamp, stamp);
}

IMCORE_COLD void imcore_write_pinned_gauge(infermeter *m, struct imshm_header *header, uint64_t ref, double value,
                                           bool relative) {
    struct imshm_entry *cell = ref ? imcore_pin_cell(m, header, ref) : NULL;
    if (!cell)
        return;
    imcore_write_cell(cell, value, relative);
    imshm_unpin(cell);
}

IMCORE_HOT void imcore_write_gauge(infermeter *m, uint64_t ref, double value, bool relative) {
    struct imshm_header *header = imcore_active(m);
    if (!header)
        return;
    /* One test finds both a refused gauge, which is 0, and an IMCORE_PINNED_GAUGE. */
    if (!IMCORE_LIKELY((int64_t)ref > 0)) {
        imcore_write_pinned_gauge(m, header, ref, value, relative);
        return;
    }
    struct imshm_entry *cell = imcore_cell(m, header, ref);
    if (cell)
        imcore_write_cell(cell, value, relative);
}

/* Gauges bypass the ring, so the latest value is never lost. */
IMCORE_HOT void infermeter_set(infermeter *m, infermeter_gauge_id gauge, double value) {
    imcore_write_gauge(m, gauge.ref, value, false);
}

/* Moves this producer's value of the gauge, which starts at 0, up or down. */
IMCORE_HOT void infermeter_adjust(infermeter *m, infermeter_gauge_id gauge, double change) {
    imcore_write_gauge(m, gauge.ref, change, true);
}

/* An infinite or NaN value is counted as invalid. */
IMCORE_HOT void infermeter_observe(infermeter *m, infermeter_histogram_id histogram, double value) {
    uint64_t bits = imshm_bits(value);
    if (imcore_active(m) && IMCORE_LIKELY(histogram.ref))
        imcore_emit(m, histogram.ref | IMSHM_OBSERVE, &bits, 1, IMCORE_DROP);
}

/* The same as observing `value` `weight` times. */
IMCORE_HOT void infermeter_observe_weighted(infermeter *m, infermeter_histogram_id histogram, double value,
                                            uint32_t weight) {
    uint64_t words[] = {imshm_bits(value), weight};
    if (imcore_active(m) && histogram.ref)
        imcore_emit(m, histogram.ref | IMSHM_OBSERVE_MANY, words, 2, IMCORE_DROP);
}
