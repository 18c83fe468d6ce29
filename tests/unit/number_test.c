#include "base/number.h"

#include "shm_protocol/atomics.h"
#include "suites.h"

#include <math.h>
#include <stdlib.h>

static const char *written(char *(*write)(char *, double), double value) {
    static char text[NUMBER_MAX_BYTES + 1];
    *write(text, value) = '\0';
    return text;
}

START_TEST(values_are_written_as_people_write_them) {
    static const struct {
        double value;
        const char *text;
    } CASES[] = {{0, "0"},
                 {-0.0, "0"},
                 {42, "42"},
                 {-7, "-7"},
                 {0.1, "0.1"},
                 {-2.5, "-2.5"},
                 {0.000125, "0.000125"},
                 {1798189109.4, "1798189109.4"},
                 {0.1 + 0.2, "0.30000000000000004"},
                 {0x1p53, "9007199254740992"},
                 {1e-9, "1e-09"},
                 {1e300, "1e+300"},
                 {NAN, "NaN"},
                 {INFINITY, "+Inf"},
                 {-INFINITY, "-Inf"}};
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++)
        ck_assert_str_eq(written(number_double, CASES[i].value), CASES[i].text);
}
END_TEST

START_TEST(bounds_are_spelled_as_prometheus_spells_them) {
    static const struct {
        double value;
        const char *text;
    } CASES[] = {{0.1, "0.1"},    {1, "1.0"},         {0, "0.0"},          {-4, "-4.0"},
                 {1e-5, "1e-05"}, {1e-4, "0.0001"},   {2.5e-5, "2.5e-05"}, {1e5, "100000.0"},
                 {1e6, "1e+06"},  {1.1e6, "1.1e+06"}, {81.92, "81.92"},    {INFINITY, "+Inf"}};
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++)
        ck_assert_str_eq(written(number_bound, CASES[i].value), CASES[i].text);
}
END_TEST

static void expect_round_trip(double value) {
    const char *text = written(number_double, value);
    if (isfinite(value) && strtod(text, NULL) != value)
        ck_abort_msg("%a was written as %s", value, text);
}

START_TEST(every_value_reads_back_exactly) {
    uint64_t seed = 1;
    for (int i = 0; i < 200000; i++)
        expect_round_trip(pow(10, random_fraction(&seed) * 26 - 8));
    for (int i = 0; i < 20000; i++)
        expect_round_trip(imshm_double(random_next(&seed)));
    for (int power = -8; power <= 17; power++)
        for (uint64_t near = imshm_bits(pow(10, power)) - 20, i = 0; i < 40; i++)
            expect_round_trip(imshm_double(near + i));
}
END_TEST

SUITE(number, values_are_written_as_people_write_them, bounds_are_spelled_as_prometheus_spells_them,
      every_value_reads_back_exactly)
