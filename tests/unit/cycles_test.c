#include "reader/cycles.h"

#include "base/clock.h"
#include "suites.h"

static struct cycle_rate rate;
static struct cycle_anchor now = {1000, 1000};

static double after(uint64_t cycles, uint64_t ns) {
    now.cycles += cycles;
    now.ns += ns;
    return cycle_rate_update(&rate, now);
}

static double after_a_second(double ns_per_cycle) {
    return after((uint64_t)(1e9 / ns_per_cycle), NS_PER_SECOND);
}

START_TEST(the_rate_is_known_after_a_millisecond_and_follows_a_slewed_clock) {
    ck_assert_double_eq(after(0, 0), 0);
    ck_assert_double_eq(after(2 * NS_PER_MS, NS_PER_MS / 2), 0);
    ck_assert_double_eq(after(2 * NS_PER_MS, NS_PER_MS / 2), 0.25);
    after_a_second(0.26);
    ck_assert_double_eq_tol(after_a_second(0.26), 0.26, 1e-6);
}
END_TEST

START_TEST(a_suspend_leaves_the_rate_alone_whether_the_counter_runs_on_or_starts_again) {
    after(0, 0);
    after_a_second(0.25);
    ck_assert_double_eq(after(3600 * NS_PER_SECOND, NS_PER_SECOND), 0.25);
    ck_assert_double_eq(after_a_second(0.25), 0.25);
    ck_assert_double_eq(after_a_second(0.25), 0.25);
    now.cycles = 0;
    ck_assert_double_eq(after_a_second(0.25), 0.25);
    ck_assert_double_eq(after_a_second(0.25), 0.25);
}
END_TEST

START_TEST(a_machine_that_sleeps_between_rare_producers_keeps_its_rate) {
    after(0, 0);
    after_a_second(0.25);
    for (int day = 0; day < 3; day++)
        ck_assert_double_eq(after(24 * 3600 * NS_PER_SECOND * 4, 8 * 3600 * NS_PER_SECOND), 0.25);
}
END_TEST

START_TEST(an_end_just_before_its_start_is_no_time_and_a_worse_one_stays_wrong) {
    struct cycle_converter converter = {.is_anchored = true, .anchor = {4000000, 2000000}, .ns_per_cycle = 0.25};
    uint64_t start = IMSHM_IN_CYCLES + 3000400;
    uint64_t end = IMSHM_IN_CYCLES + 3000000;
    cycles_convert_span(&converter, 5, &start, &end);
    ck_assert(start == 1750105 && end == start);
    start = IMSHM_IN_CYCLES + 3400000;
    end = IMSHM_IN_CYCLES + 3000000;
    cycles_convert_span(&converter, 0, &start, &end);
    ck_assert(start == 1850000 && end == 1750000);
}
END_TEST

SUITE(cycles, the_rate_is_known_after_a_millisecond_and_follows_a_slewed_clock,
      a_suspend_leaves_the_rate_alone_whether_the_counter_runs_on_or_starts_again,
      a_machine_that_sleeps_between_rare_producers_keeps_its_rate,
      an_end_just_before_its_start_is_no_time_and_a_worse_one_stays_wrong)
