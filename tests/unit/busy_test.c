/* The CUPTI library's union of kernel times. It needs nothing from CUDA. */
#include "client/cupti/busy.c"

#include "suites.h"

START_TEST(the_union_is_exact_in_any_order_and_any_batches) {
    enum { LENGTH = 4000 };
    for (uint64_t round = 1; round <= 200; round++) {
        struct busy busy = {0};
        bool covered[LENGTH + 64] = {0};
        uint64_t seed = round, expected = 0, found = 0;
        for (int i = 0; i < 300; i++) {
            uint64_t start = 1 + random_next(&seed) % LENGTH, end = start + random_next(&seed) % (1 + round % 60);
            ck_assert(busy_add(&busy, start, end));
            for (uint64_t at = start; at < end; covered[at++] = true)
                expected += !covered[at];
            if (random_next(&seed) % 16 == 0)
                found += busy_take(&busy);
        }
        ck_assert_uint_eq(found + busy_take(&busy), expected);
        busy_clear(&busy);
    }
}

START_TEST(memory_is_bounded_and_a_span_too_late_to_merge_is_never_counted_twice) {
    struct busy busy = {0};
    uint64_t found = 0, spans = 4 * (uint64_t)KEPT_SPANS;
    for (uint64_t i = 1; i <= spans; i++) {
        busy_add(&busy, 10 * i, 10 * i + 5);
        if (i % 1024 == 0)
            found += busy_take(&busy);
    }
    ck_assert(found == 5 * spans && busy.count <= 2 * (size_t)KEPT_SPANS);
    ck_assert(!busy_add(&busy, 10, 15) && busy_add(&busy, 10 * spans, 10 * spans + 7));
    ck_assert_uint_eq(busy_take(&busy), 2);
    busy_clear(&busy);
}

SUITE(busy, the_union_is_exact_in_any_order_and_any_batches,
      memory_is_bounded_and_a_span_too_late_to_merge_is_never_counted_twice)
