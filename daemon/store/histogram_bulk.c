/* With AVX2, each of an observation's three jobs is a loop of its own: the moments, the classic buckets and the
 * fine ones. Other CPUs take the values one by one. AVX-512 is left alone, since on some CPUs it slows the core
 * down for whatever runs there next. */
#include "store/histogram_bulk.h"

#include "base/least.h"

static void observe_each(struct histogram *h, const double *values, size_t count, uint64_t epoch) {
    for (size_t i = 0; i < count; i++)
        histogram_observe(h, values[i], 1, epoch);
}

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

/* The loops take two vectors at a time, so their counts are multiples of STRIDE. */
enum { LANES = 4, STRIDE = 2 * LANES, FEWEST_VALUES = 16, MOST_VALUES = 512 };

/* With more bounds than this between the least value and the greatest, looking up each value is faster. */
enum { MOST_BOUNDS_TO_COMPARE = 24 };

AVX2 static struct moments measure(const double *values, size_t count) {
    __m256d sums = _mm256_setzero_pd();
    __m256d squares = _mm256_setzero_pd();
    __m256d mins = _mm256_loadu_pd(values);
    __m256d maxes = mins;
    for (size_t i = 0; i < count; i += STRIDE) {
        __m256d a = _mm256_loadu_pd(values + i);
        __m256d b = _mm256_loadu_pd(values + i + LANES);
        sums += a + b;
        squares += a * a + b * b;
        mins = _mm256_min_pd(mins, _mm256_min_pd(a, b));
        maxes = _mm256_max_pd(maxes, _mm256_max_pd(a, b));
    }
    struct moments moments = {count, 0, 0, mins[0], maxes[0]};
    for (int lane = 0; lane < LANES; lane++) {
        moments.sum += sums[lane];
        moments.squares += squares[lane];
        moments.min = moments.min < mins[lane] ? moments.min : mins[lane];
        moments.max = moments.max > maxes[lane] ? moments.max : maxes[lane];
    }
    return moments;
}

/* A comparison gives -1 in each lane where it holds. */
AVX2 static uint64_t count_above(const double *values, size_t count, double bound) {
    __m256d bounds = _mm256_set1_pd(bound);
    __m256i tallies = _mm256_setzero_si256();
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i += STRIDE)
        tallies -=
            (__m256i)(_mm256_loadu_pd(values + i) > bounds) + (__m256i)(_mm256_loadu_pd(values + i + LANES) > bounds);
    return (uint64_t)(tallies[0] + tallies[1] + tallies[2] + tallies[3]);
}

AVX2 static void add_to_classic(struct histogram *h, const double *values, const struct moments *moments) {
    size_t first = bound_set_index(h->bounds, moments->min);
    size_t last = bound_set_index(h->bounds, moments->max);
    if (last - first > MOST_BOUNDS_TO_COMPARE) {
        for (size_t i = 0; i < moments->count; i++)
            h->classic[bound_set_index(h->bounds, values[i])]++;
        return;
    }
    uint64_t left = moments->count;
    for (size_t bucket = first; bucket < last; bucket++) {
        uint64_t above = count_above(values, moments->count, h->bounds->values[bucket]);
        h->classic[bucket] += left - above;
        left = above;
    }
    h->classic[last] += left;
}

static void add_to_fine(const struct dense_buckets *dense, const double *values, size_t count) {
    uint64_t *counts = dense->counts;
    size_t first = dense->first;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        counts[bucket_key(values[i]) - first]++;
}

static bool is_covered(const struct dense_buckets *dense, double value) {
    return value > BUCKETS_ZERO_THRESHOLD && bucket_key(value) - dense->first < dense->length;
}

/* Does nothing, and returns false, unless the open slice's positive buckets cover every value. */
AVX2 static bool add_if_covered(struct histogram *h, const double *values, size_t count) {
    struct moments moments = measure(values, count);
    if (!is_covered(&h->positive, moments.min) || !is_covered(&h->positive, moments.max))
        return false;
    moments_merge(&h->open, &moments);
    add_to_classic(h, values, &moments);
    add_to_fine(&h->positive, values, count);
    return true;
}

/* The values that need more than those buckets go last, as they may close the slice. */
static void add_mixed(struct histogram *h, const double *values, size_t count, uint64_t epoch) {
    double sorted[MOST_VALUES];
    size_t covered = 0;
    size_t others = count;
    for (size_t i = 0; i < count; i++)
        sorted[is_covered(&h->positive, values[i]) ? covered++ : --others] = values[i];
    covered -= covered % STRIDE;
    if (covered)
        add_if_covered(h, sorted, covered);
    observe_each(h, sorted + covered, count - covered, epoch);
}

/* Returns how many of the first values it took. */
static size_t observe_with_vectors(struct histogram *h, const double *values, size_t count, uint64_t epoch) {
    size_t done = 0;
    while (count - done >= FEWEST_VALUES && __builtin_cpu_supports("avx2")) {
        size_t some = least((count - done) / STRIDE * STRIDE, MOST_VALUES);
        if (h->epoch != epoch)
            histogram_open_slice(h, epoch);
        if (!add_if_covered(h, values + done, some))
            add_mixed(h, values + done, some, epoch);
        done += some;
    }
    return done;
}
#endif

void histogram_observe_all(struct histogram *histogram, const double *values, size_t count, uint64_t epoch) {
    size_t done = 0;
#ifdef __x86_64__
    done = observe_with_vectors(histogram, values, count, epoch);
#endif
    observe_each(histogram, values + done, count - done, epoch);
}
