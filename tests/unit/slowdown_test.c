/* What takes hours. tests/e2e/explain/ has the rest. */
#include "explain/judge.h"

#include "suites.h"

static struct judge judge;
static uint64_t time_ns;

static void run(uint64_t seconds, uint64_t step_ms) {
    static const float NO_PHASES[MOST_NAMES];
    struct work work = work_of_batch(&(struct batch){.decode_requests = 4, .context_tokens = 1000});
    for (uint64_t i = 0; i < seconds * 1000 / step_ms; i++) {
        struct interval when = {time_ns, time_ns + step_ms * NS_PER_MS};
        struct estimate estimate = costs_estimate(&judge.costs, &work);
        judge_step(&judge, &(struct judged_step){when, &work, interval_length(when), false, NO_PHASES}, &estimate);
        time_ns = when.to_ns;
    }
}

static void start(void) {
    time_ns = NS_PER_SECOND;
    run(60, 100);
}

static void finish(void) {
    costs_free(&judge.costs);
    baseline_free(&judge.baseline);
    judge = (struct judge){0};
}

START_TEST(a_slowdown_is_reported_for_an_hour_and_then_the_next_is_measured_from_it) {
    start();
    run(3500, 125);
    ck_assert(judge.slowdowns.is_on);
    ck_assert_double_eq_tol(judge.slowdowns.current.ratio, 1.25, 0.01);
    run(200, 125);
    ck_assert(!judge.slowdowns.is_on && judge.slowdowns.past_count == 1 && judge.slowdowns.past[0].was_accepted);
    run(30, 200);
    ck_assert(judge.slowdowns.is_on && !judge.slowdowns.current.was_accepted);
    ck_assert_double_eq_tol(judge.slowdowns.current.ratio, 1.6, 0.02);
    finish();
}

START_TEST(idle_time_does_not_count_towards_that_hour) {
    start();
    run(30, 150);
    time_ns += 7200 * NS_PER_SECOND;
    run(30, 150);
    ck_assert(judge.slowdowns.is_on && judge.slowdowns.past_count == 0);
    finish();
}

START_TEST(only_the_latest_slowdowns_are_kept) {
    start();
    for (uint64_t step_ms = 121; step_ms <= 140; step_ms++) {
        run(40, step_ms);
        run(60, 100);
    }
    ck_assert_uint_eq(judge.slowdowns.begun_count, 20);
    ck_assert_uint_eq(judge.slowdowns.past_count, PAST_SLOWDOWNS);
    ck_assert_double_eq_tol(judge.slowdowns.past[PAST_SLOWDOWNS - 1].ratio, 1.4, 0.02);
    finish();
}

START_TEST(a_slow_creep_over_a_day_is_found) {
    start();
    for (uint64_t step_ms = 101; step_ms <= 124; step_ms++)
        run(3600, step_ms);
    ck_assert_uint_ge(judge.slowdowns.begun_count, 1);
    finish();
}

SUITE(slowdown, a_slowdown_is_reported_for_an_hour_and_then_the_next_is_measured_from_it,
      idle_time_does_not_count_towards_that_hour, only_the_latest_slowdowns_are_kept, a_slow_creep_over_a_day_is_found)
