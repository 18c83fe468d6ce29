/* What takes minutes. tests/e2e/gpu/test_health.py has the rest. */
#include "base/clock.h"
#include "gpu/nvml_abi.h"
#include "gpu/throttle.h"

#include "suites.h"

static enum throttle_news at_second(struct throttle *throttle, uint64_t second, unsigned reasons) {
    return throttle_note(throttle, reasons, (second - 1) * NS_PER_SECOND, second * NS_PER_SECOND);
}

START_TEST(flickers_are_one_spell_which_ends_after_half_a_minute_of_quiet) {
    struct throttle throttle = {0};
    ck_assert_int_eq(at_second(&throttle, 99, 0), THROTTLE_NO_NEWS);
    ck_assert_int_eq(at_second(&throttle, 100, NVML_BIT_SW_THERMAL), THROTTLE_BEGAN);
    for (uint64_t second = 101; second < 230; second++)
        ck_assert_int_eq(at_second(&throttle, second, second % 25 || second > 200 ? 0 : NVML_BIT_HW_THERMAL),
                         THROTTLE_NO_NEWS);
    ck_assert_int_eq(at_second(&throttle, 230, 0), THROTTLE_IS_OVER);
    ck_assert_uint_eq(throttle.since_ns, 99 * NS_PER_SECOND);
    ck_assert_uint_eq(throttle.last_ns, 200 * NS_PER_SECOND);
}

START_TEST(a_long_spell_is_told_of_every_ten_minutes_and_a_new_cause_at_once) {
    struct throttle throttle = {0};
    unsigned told = 0;
    for (uint64_t second = 100; second < 3600; second++)
        told += at_second(&throttle, second, NVML_BIT_POWER_CAP) == THROTTLE_GOES_ON;
    ck_assert_uint_eq(told, 5);
    ck_assert(throttle_is_power_cap_only(&throttle));
    ck_assert_int_eq(at_second(&throttle, 3600, NVML_BIT_HW_SLOWDOWN | NVML_BIT_POWER_BRAKE), THROTTLE_BEGAN);
    ck_assert_int_eq(at_second(&throttle, 3601, NVML_BIT_HW_SLOWDOWN), THROTTLE_NO_NEWS);
    ck_assert(!throttle_is_power_cap_only(&throttle));
}

START_TEST(a_cause_that_has_passed_is_dropped_while_another_goes_on) {
    struct throttle throttle = {0};
    at_second(&throttle, 100, NVML_BIT_POWER_CAP | NVML_BIT_SW_THERMAL);
    for (uint64_t second = 101; second < 130; second++)
        ck_assert_int_eq(at_second(&throttle, second, NVML_BIT_POWER_CAP), THROTTLE_NO_NEWS);
    ck_assert_int_eq(at_second(&throttle, 130, NVML_BIT_POWER_CAP), THROTTLE_GOES_ON);
    ck_assert(throttle_is_power_cap_only(&throttle));
}

SUITE(throttle, flickers_are_one_spell_which_ends_after_half_a_minute_of_quiet,
      a_long_spell_is_told_of_every_ten_minutes_and_a_new_cause_at_once,
      a_cause_that_has_passed_is_dropped_while_another_goes_on)
