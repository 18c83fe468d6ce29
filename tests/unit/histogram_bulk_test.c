#include "store/histogram_bulk.h"

#include "suites.h"

enum { MOST_VALUES = 3000, MOST_BOUNDS = 256, NOW = 1000 };

static void expect_alike(const struct histogram *bulk, const struct histogram *single) {
    struct distribution ours = histogram_since_start(bulk);
    struct distribution theirs = histogram_since_start(single);
    ck_assert_mem_eq(bulk->classic, single->classic, (bulk->bounds->count + 1) * sizeof *bulk->classic);
    ck_assert_uint_eq(ours.buckets.size, theirs.buckets.size);
    ck_assert(!ours.buckets.size || memcmp(ours.buckets.bytes, theirs.buckets.bytes, ours.buckets.size) == 0);
    ck_assert_uint_eq(ours.moments.count, theirs.moments.count);
    ck_assert(ours.moments.min == theirs.moments.min && ours.moments.max == theirs.moments.max);
    ck_assert_double_le(fabs(ours.moments.sum - theirs.moments.sum), 1e-9 * sqrt(theirs.moments.squares));
    ck_assert_double_le(fabs(ours.moments.squares - theirs.moments.squares), 1e-9 * theirs.moments.squares);
    distribution_free(&ours);
    distribution_free(&theirs);
}

/* Many lie on a bound, or just beside one. */
static double draw(uint64_t *seed, struct bounds bounds, double odd_share) {
    static const double ODD[] = {0, -0.0, -3, 1e-300, 1e9};
    if (random_fraction(seed) < odd_share)
        return ODD[random_next(seed) % COUNT_OF(ODD)];
    if (!bounds.count || random_next(seed) % 4)
        return exp2(random_fraction(seed) * 12 - 6);
    double bound = bounds.values[random_next(seed) % bounds.count];
    return nextafter(bound, bound + (double)(random_next(seed) % 3) - 1);
}

START_TEST(many_values_at_once_count_as_they_do_one_by_one) {
    static const size_t BOUND_COUNTS[] = {0, 1, 11, 64, 65, MOST_BOUNDS};
    static const size_t ROOMS[] = {1 << 24, 1 << 24, 1 << 24, 8192, 0};
    static double values[MOST_VALUES];
    double bound_values[MOST_BOUNDS];
    uint64_t seed = 1;
    for (size_t round = 0; round < 60; round++) {
        struct bounds bounds = {bound_values, BOUND_COUNTS[round % COUNT_OF(BOUND_COUNTS)]};
        for (size_t i = 0; i < bounds.count; i++)
            bound_values[i] = exp2(10 * (double)i / (double)bounds.count - 5);
        struct histogram_pool pool = {.limit_bytes = ROOMS[round % COUNT_OF(ROOMS)]};
        struct histogram *bulk = histogram_new(bounds, &pool);
        struct histogram *single = histogram_new(bounds, &pool);
        for (uint64_t call = 0; call < 8; call++) {
            size_t count = 1 + random_next(&seed) % (call % 2 ? MOST_VALUES : 100);
            for (size_t i = 0; i < count; i++) {
                values[i] = draw(&seed, bounds, call % 3 ? 0 : 0.02);
                histogram_observe(single, values[i], 1, NOW + call / 6);
            }
            histogram_observe_all(bulk, values, count, NOW + call / 6);
            expect_alike(bulk, single);
        }
        histogram_free(bulk);
        histogram_free(single);
    }
}
END_TEST

SUITE(histogram_bulk, many_values_at_once_count_as_they_do_one_by_one)
