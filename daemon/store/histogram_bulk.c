/* With AVX2, the moments and the classic buckets take four values at once. The fine buckets are counted one by one,
 * as are all three on other CPUs. AVX-512 was no faster, and on some CPUs slows the core for whatever runs next. */
#include "store/histogram_bulk.h"

#include "base/least.h"

static void observe_each(struct histogram *h, const double *values, size_t count, uint64_t epoch) {
    for (size_t i = 0; i < count; i++)
        histogram_observe(h, values[i], 1, epoch);
}

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

/* Every count of values here is a multiple of BLOCK. */
enum { LANES = 4, STRIDE = 2 * LANES, BLOCK = 32, MOST_VALUES = 40 * BLOCK };

/* With more bounds than this between the least value and the greatest, one by one is faster. */
enum { MOST_BOUNDS_TO_COMPARE = 64 };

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

/* All the places are worked out first, so that no load waits to learn where an earlier count was stored. */
AVX2 static inline void add_to_fine(uint64_t *counts, size_t first_key, const double *values) {
    size_t places[STRIDE];
#pragma GCC unroll 8
    for (size_t i = 0; i < STRIDE; i++)
        places[i] = bucket_key(values[i]) - first_key;
#pragma GCC unroll 8
    for (size_t i = 0; i < STRIDE; i++)
        counts[places[i]]++;
}

/* Each lane counts its values that are above a bound. A comparison gives -1 where it holds. */
AVX2 static inline void count_above(__m256i *tallies, const double *bounds, size_t bound_count, const double *values) {
    __m256d vectors[BLOCK / LANES];
#pragma GCC unroll 8
    for (size_t i = 0; i < BLOCK / LANES; i++)
        vectors[i] = _mm256_loadu_pd(values + i * LANES);
    for (size_t bound = 0; bound < bound_count; bound++) {
        __m256i tally = tallies[bound];
#pragma GCC unroll 8
        for (size_t i = 0; i < BLOCK / LANES; i++)
            tally -= (__m256i)(vectors[i] > bounds[bound]);
        tallies[bound] = tally;
    }
}

/* The two kinds of bucket take turns, since each keeps other parts of the CPU busy. */
AVX2 static void add_to_buckets(struct histogram *h, const double *values, size_t count, size_t first, size_t last) {
    __m256i tallies[MOST_BOUNDS_TO_COMPARE];
    uint64_t *counts = h->positive.counts;
    size_t first_key = h->positive.first;
    memset(tallies, 0, (last - first) * sizeof *tallies);
    for (const double *block = values; block < values + count; block += BLOCK) {
        count_above(tallies, h->bounds->values + first, last - first, block);
#pragma GCC unroll 4
        for (size_t i = 0; i < BLOCK; i += STRIDE)
            add_to_fine(counts, first_key, block + i);
    }
    uint64_t left = count;
    for (size_t i = 0; i < last - first; i++) {
        uint64_t above = (uint64_t)(tallies[i][0] + tallies[i][1] + tallies[i][2] + tallies[i][3]);
        h->classic[first + i] += left - above;
        left = above;
    }
    h->classic[last] += left;
}

static bool is_covered(const struct dense_buckets *dense, double value) {
    return value > BUCKETS_ZERO_THRESHOLD && bucket_key(value) - dense->first < dense->length;
}

/* Does nothing, and returns false, unless the open slice's positive buckets cover every value, and few bounds lie
 * among them. */
AVX2 static bool add_if_usual(struct histogram *h, const double *values, size_t count) {
    struct moments moments = measure(values, count);
    if (!is_covered(&h->positive, moments.min) || !is_covered(&h->positive, moments.max))
        return false;
    size_t first = bound_set_index(h->bounds, moments.min);
    size_t last = bound_set_index(h->bounds, moments.max);
    if (last - first > MOST_BOUNDS_TO_COMPARE)
        return false;
    moments_merge(&h->open, &moments);
    add_to_buckets(h, values, count, first, last);
    return true;
}

/* The values that need more than those buckets go last, as they may close the slice. */
static void add_mixed(struct histogram *h, const double *values, size_t count, uint64_t epoch) {
    double sorted[MOST_VALUES];
    size_t covered = 0;
    size_t others = count;
    for (size_t i = 0; i < count; i++)
        sorted[is_covered(&h->positive, values[i]) ? covered++ : --others] = values[i];
    size_t done = covered - covered % BLOCK;
    if (done && !add_if_usual(h, sorted, done))
        done = 0;
    observe_each(h, sorted + done, count - done, epoch);
}

/* Returns how many of the first values it took. */
static size_t observe_with_vectors(struct histogram *h, const double *values, size_t count, uint64_t epoch) {
    size_t done = 0;
    while (count - done >= BLOCK) {
        size_t some = least((count - done) / BLOCK * BLOCK, MOST_VALUES);
        if (h->epoch != epoch)
            histogram_open_slice(h, epoch);
        if (!add_if_usual(h, values + done, some))
            add_mixed(h, values + done, some, epoch);
        done += some;
    }
    return done;
}
#endif

void histogram_observe_all(struct histogram *histogram, const double *values, size_t count, uint64_t epoch) {
    size_t done = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        done = observe_with_vectors(histogram, values, count, epoch);
#endif
    observe_each(histogram, values + done, count - done, epoch);
}
