#include "store/distribution.h"

#include <math.h>
#include <stdlib.h>

void moments_merge(struct moments *into, const struct moments *other) {
    if (!other->count)
        return;
    into->min = into->count ? fmin(into->min, other->min) : other->min;
    into->max = into->count ? fmax(into->max, other->max) : other->max;
    into->count += other->count;
    into->sum += other->sum;
    into->squares += other->squares;
}

void distribution_merge(struct distribution *into, const struct distribution *other) {
    if (!other->moments.count)
        return;
    moments_merge(&into->moments, &other->moments);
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
            return fmin(fmax(bucket_middle(r.key, distribution->buckets.coarseness), moments->min), moments->max);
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
