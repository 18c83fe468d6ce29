/* A histogram keeps exact classic buckets since start, and fine buckets both since start and for
 * each slice of the recent window. An observation touches only the open slice; the rest is worked
 * out when that slice closes or when somebody reads.
 *
 * The open slice takes a dense array of buckets only once it has proved busy, and only if there is
 * room. Otherwise its samples are packed a few at a time, which is slower and loses none. */
#pragma once

#include "store/bounds.h"
#include "store/distribution.h"
#include "store/window.h"

enum { HISTOGRAM_PENDING = 8 };

/* What all histograms share. */
struct histogram_pool {
    size_t limit_bytes, dense_bytes, packed_bytes; /* of fine buckets */
    size_t freed_bytes;                            /* of dense buckets, and roughly of the store's series */
    struct bound_set *bound_sets;
    struct histogram *open; /* those with an open slice, the oldest first */
    struct histogram *idle; /* those with recent slices and no open one, likewise */
};

struct histogram {
    /* The open slice. */
    uint64_t epoch; /* EPOCH_NONE if there is none */
    struct moments open;
    struct dense_buckets positive;
    struct bound_set *bounds;
    struct dense_buckets negative;
    uint64_t zeros;
    size_t pending_count;
    struct pending_sample {
        int32_t key;
        uint32_t weight;
    } pending[HISTOGRAM_PENDING]; /* those that the dense buckets do not cover */

    struct histogram_pool *pool;
    struct histogram *prev, *next; /* in one of the pool's lists, if in any */
    struct histogram_slice {
        uint64_t epoch;
        struct distribution distribution;
        struct histogram_slice *next;
    } * recent;
    struct distribution closed; /* every earlier slice, together */
    struct distribution *fresh; /* closed slices that the history has yet to take; NULL if it takes none */
    /* As a scrape last saw it. */
    uint64_t seen_count;
    double seen_sum;
    /* Not cumulative: one for each bound and one for +Inf. Then the same again, as a scrape saw them. */
    uint64_t classic[];
};

/* Reading. */

static inline uint64_t histogram_count(const struct histogram *h) {
    return h->closed.moments.count + h->open.count;
}

static inline double histogram_sum(const struct histogram *h) {
    return h->closed.moments.sum + h->open.sum;
}

static inline const uint64_t *histogram_seen_classic(const struct histogram *h) {
    return h->classic + h->bounds->count + 1;
}

/* Copies, for the caller to pass to distribution_free. */
struct distribution histogram_since_start(const struct histogram *histogram);
struct distribution histogram_recent(const struct histogram *histogram, uint64_t now_epoch);

/* Writing. */

struct histogram *histogram_new(struct bounds bounds, struct histogram_pool *pool);
void histogram_free(struct histogram *histogram);

/* Adds samples of unknown age. `classic` has their counts in the buckets of `bounds`; where those are
 * not the histogram's own, each bucket's go where its upper bound would. */
void histogram_add_all(struct histogram *histogram, const struct distribution *samples, struct bounds bounds,
                       const uint64_t *classic);

/* Notes that a scrape has seen all of it, none of it, or this much more. */
void histogram_mark_seen(struct histogram *histogram);
void histogram_mark_unseen(struct histogram *histogram);
void histogram_restore_seen(struct histogram *histogram, double sum, const uint64_t *classic);

/* Notes that a reader has it as it once was, unless one has seen more. */
void histogram_mark_seen_as(struct histogram *histogram, double sum, const uint64_t *classic);

/* Adds what no scrape has seen of `from`, which then counts as seen. Count, sum and classic buckets
 * are exact. For the quantiles, those samples are taken to be distributed like all of `from`. */
void histogram_fold(struct histogram *into, struct histogram *from);

/* Packs the open slice, if there is one. */
void histogram_close_slice(struct histogram *histogram);

/* From now on, keeps what is observed for histogram_take_fresh. */
void histogram_keep_fresh(struct histogram *histogram);

/* What has been observed since the last call, for the caller to free. Saved or folded samples are not among it. */
struct distribution histogram_take_fresh(struct histogram *histogram);

/* Returns whether that saved any memory. */
bool histogram_coarsen(struct histogram *histogram, uint32_t coarseness);

/* Closes one slice that is over, or drops those of one histogram that have left the window. Returns
 * false if there was nothing to do. */
bool histogram_pool_tidy(struct histogram_pool *pool, uint64_t now_epoch);

/* The rare parts of histogram_observe. */
void histogram_open_slice(struct histogram *histogram, uint64_t epoch);
void histogram_add_fine(struct histogram *histogram, double value, uint32_t weight);

/* Takes a value of at most SAMPLE_MAX_MAGNITUDE, and a weight above 0. */
__attribute__((always_inline)) static inline void histogram_observe(struct histogram *h, double value, uint32_t weight,
                                                                    uint64_t epoch) {
    if (__builtin_expect(h->epoch != epoch, 0))
        histogram_open_slice(h, epoch);
    h->open.count += weight;
    h->open.sum += value * weight;
    h->open.squares += value * value * weight;
    if (__builtin_expect(value < h->open.min, 0))
        h->open.min = value;
    if (__builtin_expect(value > h->open.max, 0))
        h->open.max = value;
    h->classic[bound_set_index(h->bounds, value)] += weight;
    uint32_t at = value > BUCKETS_ZERO_THRESHOLD ? bucket_key(value) - h->positive.first : UINT32_MAX;
    if (__builtin_expect(at < h->positive.length, 1))
        h->positive.counts[at] += weight;
    else
        histogram_add_fine(h, value, weight);
}
