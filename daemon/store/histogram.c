#include "store/histogram.h"

#include "base/alloc.h"

static const struct moments NO_SAMPLES = {.min = INFINITY, .max = -INFINITY};

/* The cells span the positive bounds. Cell 0 takes everything below them, negative values too. */
static void make_guide(struct bounds_guide *guide, const double *bounds, size_t count) {
    size_t index = 0;
    while (index < count && bounds[index] <= 0)
        index++;
    int64_t low = (int64_t)imshm_bits(bounds[index]),
            high = index < count ? (int64_t)imshm_bits(bounds[count - 1]) : low;
    /* At least 1, so that subtracting `first_cell` from a negative value's bits cannot overflow. */
    for (guide->shift = 1; (high >> guide->shift) - (low >> guide->shift) >= GUIDE_CELLS;)
        guide->shift++;
    guide->first_cell = low >> guide->shift;
    for (int64_t cell = 1; cell < GUIDE_CELLS; cell++) {
        /* Positive bounds sort as their bits do. */
        while (index < count && (int64_t)imshm_bits(bounds[index]) >> guide->shift < guide->first_cell + cell)
            index++;
        guide->buckets[cell] = index < UINT8_MAX ? (uint8_t)index : UINT8_MAX;
    }
}

struct histogram *histogram_new(const double *bounds, size_t bound_count, struct bucket_budget *budget) {
    struct histogram *h = alloc_zeroed(sizeof *h + (bound_count + 1) * sizeof *h->classic);
    h->open = NO_SAMPLES;
    static const double ONLY_INFINITY[] = {INFINITY};
    h->bounds = bound_count ? bounds : ONLY_INFINITY;
    make_guide(&h->guide, h->bounds, bound_count);
    h->bound_count = bound_count;
    h->budget = budget;
    return h;
}

static void forget(struct histogram *h, struct distribution *kept) {
    h->budget->used_bytes -= kept->buckets.size;
    distribution_free(kept);
}

static void keep(struct histogram *h, struct distribution *kept, const struct distribution *more) {
    h->budget->used_bytes -= kept->buckets.size;
    distribution_merge(kept, more);
    h->budget->used_bytes += kept->buckets.size;
}

void histogram_free(struct histogram *h) {
    if (!h)
        return;
    dense_free(&h->positive, h->budget);
    dense_free(&h->negative, h->budget);
    forget(h, &h->closed);
    for (size_t i = 0; i < WINDOW_SLICES; i++)
        forget(h, &h->recent[i].distribution);
    free(h);
}

void histogram_restore(struct histogram *h, const struct distribution *saved, const uint64_t *classic) {
    keep(h, &h->closed, saved);
    for (size_t i = 0; i <= h->bound_count; i++)
        h->classic[i] += classic[i];
}

static struct distribution open_slice(const struct histogram *h) {
    return (struct distribution){h->open, packed_from_dense(&h->negative, h->zeros, &h->positive)};
}

void histogram_open_slice(struct histogram *h, uint64_t epoch) {
    struct distribution closing = open_slice(h);
    keep(h, &h->closed, &closing);
    if (h->epoch != EPOCH_LONG_AGO) {
        struct histogram_slice *slice = &h->recent[h->epoch % WINDOW_SLICES];
        if (slice->epoch != h->epoch)
            forget(h, &slice->distribution);
        slice->epoch = h->epoch;
        keep(h, &slice->distribution, &closing);
    }
    distribution_free(&closing);
    /* Starting afresh lets the range shrink again after an outlier. */
    dense_free(&h->positive, h->budget);
    dense_free(&h->negative, h->budget);
    h->zeros = 0;
    h->open = NO_SAMPLES;
    h->epoch = epoch;
}

void histogram_add_fine(struct histogram *h, double value, uint64_t weight) {
    if (fabs(value) <= BUCKETS_ZERO_THRESHOLD) {
        h->zeros += weight;
        return;
    }
    struct dense_buckets *side = value > 0 ? &h->positive : &h->negative;
    uint32_t key = bucket_key(fabs(value));
    if (dense_cover(side, key, h->budget))
        side->counts[key - side->first] += weight;
    else
        h->budget->samples_refused += weight;
}

struct distribution histogram_since_start(const struct histogram *h) {
    struct distribution all = open_slice(h);
    distribution_merge(&all, &h->closed);
    return all;
}

struct distribution histogram_recent(const struct histogram *h, uint64_t now_epoch) {
    struct distribution recent = epoch_is_recent(h->epoch, now_epoch) ? open_slice(h) : (struct distribution){0};
    for (size_t i = 0; i < WINDOW_SLICES; i++)
        if (epoch_is_recent(h->recent[i].epoch, now_epoch))
            distribution_merge(&recent, &h->recent[i].distribution);
    return recent;
}

void distribution_merge(struct distribution *into, const struct distribution *other) {
    const struct moments *b = &other->moments;
    struct moments a = into->moments.count ? into->moments : NO_SAMPLES;
    if (!b->count)
        return;
    into->moments = (struct moments){a.count + b->count, a.sum + b->sum, a.squares + b->squares, fmin(a.min, b->min),
                                     fmax(a.max, b->max)};
    packed_merge(&into->buckets, &other->buckets);
}

void distribution_free(struct distribution *distribution) {
    free(distribution->buckets.bytes);
    *distribution = (struct distribution){0};
}

bool distribution_is_complete(const struct distribution *distribution) {
    uint64_t held = 0;
    for (struct bucket_reader r = packed_read(&distribution->buckets); bucket_next(&r);)
        held += r.count;
    return held == distribution->moments.count;
}

double distribution_quantile(const struct distribution *distribution, double q) {
    const struct moments *moments = &distribution->moments;
    if (!moments->count || !distribution_is_complete(distribution))
        return NAN;
    /* Shaved a little, or a product that rounds up would skip a rank. */
    double rank = q * (double)moments->count * (1 - 0x1p-50);
    uint64_t seen = 0;
    for (struct bucket_reader r = packed_read(&distribution->buckets); bucket_next(&r);) {
        seen += r.count;
        if ((double)seen >= rank)
            return fmin(fmax(bucket_middle(r.key), moments->min), moments->max);
    }
    return moments->max;
}

double moments_mean(const struct moments *moments) {
    return moments->count ? moments->sum / (double)moments->count : NAN;
}

double moments_deviation(const struct moments *moments) {
    if (moments->count < 2)
        return NAN;
    if (moments->min == moments->max)
        return 0;
    double spread = moments->squares - moments->sum * moments_mean(moments);
    return isfinite(spread) ? sqrt(fmax(spread, 0) / (double)(moments->count - 1)) : NAN;
}
