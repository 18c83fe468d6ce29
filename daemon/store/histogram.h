/* A histogram keeps exact classic buckets since start, and fine buckets both since start and for
 * each slice of the recent window. An observation touches only the open slice; the rest is worked
 * out when that slice closes or when somebody reads. */
#pragma once

#include "store/buckets.h"
#include "store/window.h"

/* Anything larger could overflow a sum, which would then be lost for good. */
#define HISTOGRAM_MAX_MAGNITUDE 0x1p960

/* Min and max mean nothing while the count is 0. */
struct moments {
    uint64_t count;
    double sum, squares, min, max;
};

struct distribution {
    struct moments moments;
    struct packed_buckets buckets;
};

/* A short cut to the classic bucket. A positive double's bits rise with it, so their top part picks a
 * cell, which names the first bucket that any value in the cell can fall in. */
enum { GUIDE_CELLS = 128 };
struct bounds_guide {
    int64_t first_cell;
    int shift;
    uint8_t buckets[GUIDE_CELLS];
};

struct histogram {
    /* The open slice. */
    uint64_t epoch;
    struct moments open;
    struct dense_buckets positive;
    const double *bounds; /* the family's */
    struct bounds_guide guide;
    size_t bound_count;
    struct dense_buckets negative;
    uint64_t zeros;

    struct bucket_budget *budget;
    struct distribution closed; /* every earlier slice, together */
    struct histogram_slice {
        uint64_t epoch;
        struct distribution distribution;
    } recent[WINDOW_SLICES];
    uint64_t classic[]; /* not cumulative; one for each bound, and one for +Inf */
};

/* Unless there are none, the bounds must be followed by +Inf, and outlast the histogram. */
struct histogram *histogram_new(const double *bounds, size_t bound_count, struct bucket_budget *budget);
void histogram_free(struct histogram *histogram);

/* Adds what an earlier run had counted. `classic` is like the histogram's own. */
void histogram_restore(struct histogram *histogram, const struct distribution *saved, const uint64_t *classic);

/* The rare parts of histogram_observe. */
void histogram_open_slice(struct histogram *histogram, uint64_t epoch);
void histogram_add_fine(struct histogram *histogram, double value, uint64_t weight);

static inline bool histogram_accepts(double value) {
    return fabs(value) <= HISTOGRAM_MAX_MAGNITUDE;
}

/* The first bound that is not below `value`. Samples are unpredictable, so the step that a cell
 * with one bound in it needs is taken without a branch. */
static inline size_t histogram_classic_index(const struct histogram *h, double value) {
    int64_t cell = ((int64_t)imshm_bits(value) >> h->guide.shift) - h->guide.first_cell;
    cell = cell < 0 ? 0 : cell;
    size_t index = h->guide.buckets[cell < GUIDE_CELLS ? cell : GUIDE_CELLS - 1];
    for (index += h->bounds[index] < value; __builtin_expect(h->bounds[index] < value, 0);)
        index++;
    return index;
}

/* Takes a value that histogram_accepts, and a weight above 0. */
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
    h->classic[histogram_classic_index(h, value)] += weight;
    uint32_t at = value > BUCKETS_ZERO_THRESHOLD ? bucket_key(value) - h->positive.first : UINT32_MAX;
    if (__builtin_expect(at < h->positive.length, 1))
        h->positive.counts[at] += weight;
    else
        histogram_add_fine(h, value, weight);
}

static inline uint64_t histogram_count(const struct histogram *h) {
    return h->closed.moments.count + h->open.count;
}
static inline double histogram_sum(const struct histogram *h) {
    return h->closed.moments.sum + h->open.sum;
}

/* Copies, for the caller to pass to distribution_free. */
struct distribution histogram_since_start(const struct histogram *histogram);
struct distribution histogram_recent(const struct histogram *histogram, uint64_t now_epoch);

void distribution_merge(struct distribution *into, const struct distribution *other);
void distribution_free(struct distribution *distribution);

/* Whether the fine buckets hold every sample. They do unless the budget ran out. */
bool distribution_is_complete(const struct distribution *distribution);

/* The least sample that has a share `q` of all at or below it. These are NaN when unknown. */
double distribution_quantile(const struct distribution *distribution, double q);
double moments_mean(const struct moments *moments);
double moments_deviation(const struct moments *moments);
