#include "cli/equal_batches.h"
#include "cli/styled.h"
#include "suites.h"

#include <math.h>

/* A step takes 2 ms, 0.5 ms a request and 1 ms for 1,000 tokens of context, all times `slowness`. */
static void add_batch(json_t *list, int key, double count, double requests, double context, double slowness) {
    double seconds = (2 + requests / 2 + context / 1000) / 1000 * slowness;
    json_array_append_new(list, json_pack("{ss sf sf sf sf sf}", "batch", textf("%d", key), "count", count,
                                          "mean_seconds", seconds, "stddev_seconds", seconds / 100, "decode_requests",
                                          requests, "context_tokens", context));
}

static struct equal_batches compare(json_t *before, json_t *after) {
    struct buffer batches[2] = {{0}, {0}};
    batches_read(&batches[0], before);
    batches_read(&batches[1], after);
    struct equal_batches found = batches_compare(&batches[0], &batches[1], BATCHES_DECODE);
    buffer_free(&batches[0]);
    buffer_free(&batches[1]);
    json_decref(before);
    json_decref(after);
    scratch_clear();
    return found;
}

static double change(struct equal_batches found) {
    return found.after.mean / found.before.mean;
}

/* More load moves steps to larger keys, and to the top of each. */
static json_t *load(bool is_heavy, double slowness) {
    json_t *list = json_array();
    for (int key = 0; key < 5; key++) {
        double requests = (4 << key) * (is_heavy ? 1.35 : 1);
        add_batch(list, key, is_heavy ? 10 << key : 160 >> key, requests, requests * 500, slowness);
    }
    return list;
}

START_TEST(larger_batches_within_a_key_are_allowed_for) {
    ck_assert_double_eq_tol(change(compare(load(false, 1), load(true, 1))), 1, 0.01);
    ck_assert_double_eq_tol(change(compare(load(false, 1), load(true, 1.1))), 1.1, 0.01);
    ck_assert_double_eq_tol(change(compare(load(true, 1), load(false, 1.1))), 1.1, 0.01);
}

static json_t *one_batch(int key, double requests, double slowness) {
    json_t *list = json_array();
    add_batch(list, key, 100, requests, 0, slowness);
    return list;
}

START_TEST(with_one_key_only_what_its_size_cannot_explain_counts) {
    ck_assert_double_eq_tol(change(compare(one_batch(0, 32, 1), one_batch(0, 32, 1.2))), 1.2, 1e-9);
    ck_assert_double_eq(compare(one_batch(0, 32, 1), one_batch(0, 44, 1)).compared_seconds, 0);
    ck_assert_double_gt(change(compare(one_batch(0, 32, 1), one_batch(0, 44, 1.5))), 1.4);
    ck_assert_double_eq(compare(one_batch(0, 4, 1), one_batch(1, 32, 1)).compared_seconds, 0);
}

START_TEST(steps_that_prefill_have_costs_of_their_own) {
    json_t *sides[] = {load(false, 1), load(true, 1)};
    for (int i = 0; i < 2; i++)
        json_array_append_new(sides[i], json_pack("{ss si sf si}", "batch", "prefill", "count", 5000, "mean_seconds",
                                                  1e-4, "prefill_tokens", 10));
    ck_assert_double_eq_tol(change(compare(sides[0], sides[1])), 1, 0.01);
}

SUITE(equal_batches, steps_that_prefill_have_costs_of_their_own, larger_batches_within_a_key_are_allowed_for,
      with_one_key_only_what_its_size_cannot_explain_counts)
