#include "store/histogram.h"

#include "suites.h"

#include <stdlib.h>

static struct histogram_pool pool = {.limit_bytes = 1 << 24};
static const uint64_t NOW = 1000;

START_TEST(keys_are_those_of_a_native_histogram) {
    uint64_t seed = 1;
    ck_assert_uint_eq(bucket_key(1), BUCKETS_KEY_OF_ONE);
    ck_assert_uint_eq(bucket_key(nextafter(1, 2)), BUCKETS_KEY_OF_ONE + 1);
    ck_assert_uint_eq(bucket_key(nextafter(2, 1)), BUCKETS_KEY_OF_ONE + 64);
    ck_assert_uint_eq(bucket_key(nextafter(BUCKETS_ZERO_THRESHOLD, 1)), 1);
    for (uint32_t step = 1; step < BUCKETS_PER_OCTAVE; step++) {
        long double edge = exp2l((long double)step / BUCKETS_PER_OCTAVE);
        double below = (double)edge < edge ? (double)edge : nextafter((double)edge, 0);
        ck_assert_uint_eq(bucket_key(below), BUCKETS_KEY_OF_ONE + step);
        ck_assert_uint_eq(bucket_key(nextafter(below, 2)), BUCKETS_KEY_OF_ONE + step + 1);
    }
    for (int i = 0; i < 100000; i++) {
        double value = exp2(random_fraction(&seed) * 200 - 100);
        if (bucket_key(value) != BUCKETS_KEY_OF_ONE + ceill(log2l(value) * 64))
            ck_abort_msg("%a has the wrong key", value);
    }
}
END_TEST

static void expect_classic_index(const struct histogram *h, double value) {
    size_t expected = 0;
    while (h->bounds->values[expected] < value)
        expected++;
    if (bound_set_index(h->bounds, value) != expected)
        ck_abort_msg("%a is in the wrong one of %zu buckets", value, h->bounds->count);
}

START_TEST(the_classic_bucket_is_the_first_that_reaches_the_value) {
    uint64_t seed = 3;
    double bounds[257];
    for (int round = 0; round < 2000; round++) {
        /* From crowded to spread over the whole range, and starting below, at or above 0. */
        size_t count = random_next(&seed) % 257;
        double step = pow(10, random_fraction(&seed) * 40 - 30),
               growth = round % 2 ? 1 : 1 + random_fraction(&seed) * 9;
        for (size_t i = 0; i < count; i++, step *= growth)
            bounds[i] = i ? fmax(bounds[i - 1] + step, nextafter(bounds[i - 1], INFINITY))
                          : (round % 5 - 2) * (round % 7 ? step : 1);
        struct histogram *h = histogram_new((struct bounds){bounds, count}, &pool);
        for (size_t i = 0; i < count; i++) {
            expect_classic_index(h, bounds[i]);
            expect_classic_index(h, nextafter(bounds[i], INFINITY));
            expect_classic_index(h, nextafter(bounds[i], -INFINITY));
        }
        for (int sign = -1; sign <= 1; sign++)
            expect_classic_index(h, sign * SAMPLE_MAX_MAGNITUDE);
        expect_classic_index(h, -0.0);
        histogram_free(h);
    }
}
END_TEST

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

START_TEST(quantiles_are_within_one_percent_across_slices_and_signs) {
    enum { COUNT = 5000 };
    static double values[COUNT];
    uint64_t seed = 2;
    struct histogram *h = histogram_new((struct bounds){0}, &pool);
    for (size_t i = 0; i < COUNT; i++) {
        values[i] = i % 50 ? pow(10, random_fraction(&seed) * 14 - 9) * (i % 7 ? 1 : -1) : 0;
        histogram_observe(h, values[i], 1, NOW + i / 100);
    }
    qsort(values, COUNT, sizeof *values, ascending);
    struct distribution all = histogram_since_start(h);
    for (int percent = 1; percent <= 100; percent++) {
        double exact = values[COUNT * percent / 100 - 1];
        ck_assert_double_le(fabs(distribution_quantile(&all, percent / 100.0) - exact), fabs(exact) * 0.0055);
    }
    distribution_free(&all);
    histogram_free(h);
    ck_assert_uint_eq(pool.dense_bytes + pool.packed_bytes, 0);
}
END_TEST

static struct moments recent_moments(const struct histogram *h, uint64_t epoch) {
    struct distribution recent = histogram_recent(h, epoch);
    struct moments moments = recent.moments;
    ck_assert(distribution_is_complete(&recent));
    distribution_free(&recent);
    return moments;
}

START_TEST(the_window_holds_twelve_slices_and_nothing_from_long_ago) {
    struct histogram *h = histogram_new((struct bounds){0}, &pool);
    for (uint64_t i = 0; i < 30; i++) {
        histogram_observe(h, 100 - (double)i, 1, NOW + i);
        histogram_observe(h, 1000, 1, EPOCH_LONG_AGO);
        histogram_observe(h, 1, 1, NOW + i);
    }
    ck_assert_uint_eq(recent_moments(h, NOW + 29).count, 24);
    ck_assert_double_eq(recent_moments(h, NOW + 29).max, 82);
    ck_assert_uint_eq(recent_moments(h, NOW + 40).count, 2);
    ck_assert_uint_eq(recent_moments(h, NOW + 41).count, 0);
    ck_assert_uint_eq(histogram_count(h), 90);
    histogram_free(h);
}
END_TEST

START_TEST(weights_count_in_the_mean_and_the_deviation) {
    struct histogram *h = histogram_new((struct bounds){0}, &pool);
    histogram_observe(h, 2, 3, NOW);
    histogram_observe(h, 6, 1, NOW);
    ck_assert_double_eq(moments_mean(&h->open), 3);
    ck_assert_double_eq(moments_deviation(&h->open), 2);
    histogram_free(h);
}
END_TEST

START_TEST(sums_and_peaks_expire_with_their_slices) {
    struct window sums = {0}, peaks = {0};
    window_add(&sums, EPOCH_LONG_AGO, 1000);
    for (uint64_t i = 0; i < 20; i++) {
        window_add(&sums, NOW + i, 1);
        window_raise(&peaks, NOW + i, 20 - (double)i);
    }
    ck_assert_double_eq(window_sum(&sums, NOW + 19), 12);
    ck_assert_double_eq(window_peak(&peaks, NOW + 19), 12);
    ck_assert_double_eq(window_sum(&sums, NOW + 31), 0);
    ck_assert_double_eq(window_seconds(1002 * NS_PER_SECOND, 0), 57);
    ck_assert_double_eq(window_seconds(1002 * NS_PER_SECOND, 999 * NS_PER_SECOND), 3);
    ck_assert(!epoch_is_recent(EPOCH_LONG_AGO, epoch_at(0)));
}
END_TEST

START_TEST(with_no_room_and_at_any_coarseness_quantiles_are_as_exact_as_they_claim) {
    enum { SAMPLES = 3000 };
    static double values[SAMPLES];
    uint64_t seed = 5;
    pool.limit_bytes = 0;
    for (uint32_t coarseness = 0; coarseness <= BUCKETS_MAX_COARSENESS; coarseness++) {
        struct histogram *h = histogram_new((struct bounds){0}, &pool);
        for (size_t i = 0; i < SAMPLES; i++) {
            values[i] = exp2(random_fraction(&seed) * 80 - 40) * (i % 4 ? 1 : -1);
            histogram_observe(h, values[i], 1, NOW);
            if (i == SAMPLES / 2)
                histogram_coarsen(h, coarseness);
        }
        qsort(values, SAMPLES, sizeof *values, ascending);
        struct distribution all = histogram_since_start(h);
        ck_assert_uint_eq(all.buckets.coarseness, coarseness);
        ck_assert_uint_eq(pool.dense_bytes, 0);
        for (size_t rank = 1; rank <= SAMPLES; rank += 37) {
            double error = distribution_quantile(&all, (double)rank / SAMPLES) / values[rank - 1] - 1;
            ck_assert_double_le(fabs(error), bucket_error(coarseness) * 1.0001);
        }
        distribution_free(&all);
        histogram_free(h);
    }
    ck_assert_uint_eq(pool.packed_bytes, 0);
}
END_TEST

SUITE(histogram, with_no_room_and_at_any_coarseness_quantiles_are_as_exact_as_they_claim,
      keys_are_those_of_a_native_histogram, the_classic_bucket_is_the_first_that_reaches_the_value,
      quantiles_are_within_one_percent_across_slices_and_signs,
      the_window_holds_twelve_slices_and_nothing_from_long_ago, weights_count_in_the_mean_and_the_deviation,
      sums_and_peaks_expire_with_their_slices)
