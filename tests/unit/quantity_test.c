#include "base/alloc.h"
#include "base/quantity.h"
#include "suites.h"

#include <inttypes.h>

#define KIB UINT64_C(1024)
#define SECOND UINT64_C(1000000000)

typedef bool parser(const char *text, uint64_t *value);

struct example {
    const char *text;
    uint64_t value;
};

static void expect_values(parser *parse, const struct example *examples, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t value;
        ck_assert_msg(parse(examples[i].text, &value), "\"%s\" was refused", examples[i].text);
        ck_assert_msg(value == examples[i].value, "\"%s\" gave %" PRIu64, examples[i].text, value);
    }
}

static void expect_refusals(parser *parse, const char *const *texts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t value;
        ck_assert_msg(!parse(texts[i], &value), "\"%s\" was accepted", texts[i]);
    }
}

START_TEST(counts) {
    static const struct example GOOD[] = {
        {"0", 0},           {"010", 10},        {"2147483647", 2147483647}, {"1e+06", 1000000},
        {"1e 06", 1000000}, {"1.5E6", 1500000}, {"1.048576e+06", 1048576},  {"100000.0", 100000}};
    static const char *const BAD[] = {"1.5", "1e-1", "1k", "1 000", "1,000"};
    expect_values(quantity_parse_count, GOOD, COUNT_OF(GOOD));
    expect_refusals(quantity_parse_count, BAD, COUNT_OF(BAD));
}
END_TEST

START_TEST(sizes) {
    static const struct example GOOD[] = {{"100", 100},
                                          {"100B", 100},
                                          {"16K", 16 * KIB},
                                          {"16k", 16 * KIB},
                                          {"16 kb", 16 * KIB},
                                          {"16Ki", 16 * KIB},
                                          {".5KiB", 512},
                                          {"1m", KIB << 10},
                                          {"512Mi", 512 * KIB << 10},
                                          {"1Gi", KIB << 20},
                                          {"1.5GB", 1536 * KIB << 10},
                                          {"2Ti", 2 * KIB << 30},
                                          {"1e+06", 1000000},
                                          {"5.36870912e+08", 512 * KIB << 10},
                                          {"1e3K", 1000 * KIB}};
    static const char *const BAD[] = {"Mi", "1i", "1Mii", "1G1M", "1M 5", "1s", "1E", "4194304Ti"};
    expect_values(quantity_parse_bytes, GOOD, COUNT_OF(GOOD));
    expect_refusals(quantity_parse_bytes, BAD, COUNT_OF(BAD));
}
END_TEST

START_TEST(durations) {
    static const struct example GOOD[] = {{"0", 0},
                                          {"0s", 0},
                                          {"30", 30 * SECOND},
                                          {"0.1", SECOND / 10},
                                          {"5.", 5 * SECOND},
                                          {"7ns", 7},
                                          {"250us", 250000},
                                          {"250µs", 250000},
                                          {"250μs", 250000},
                                          {"250MS", SECOND / 4},
                                          {"2 sec", 2 * SECOND},
                                          {"1M", 60 * SECOND},
                                          {"1.5 MIN", 90 * SECOND},
                                          {"1m30s", 90 * SECOND},
                                          {"1min 30s", 90 * SECOND},
                                          {"1m0.5s", 60 * SECOND + SECOND / 2},
                                          {"1s500ms", SECOND + SECOND / 2},
                                          {"1h0m0s", 3600 * SECOND},
                                          {"1d", 86400 * SECOND},
                                          {"1w1d", 8 * 86400 * SECOND},
                                          {"1y", 365 * 86400 * SECOND},
                                          {"1e+06", 1000000 * SECOND},
                                          {"1e-3", SECOND / 1000},
                                          {"1e+03ms", SECOND}};
    static const char *const BAD[] = {"s", "1m30", "1 30s", "30s1m", "1s1s", "1m-30s", "1ms s", "5 days", "1K", "147y"};
    expect_values(quantity_parse_duration, GOOD, COUNT_OF(GOOD));
    expect_refusals(quantity_parse_duration, BAD, COUNT_OF(BAD));
}
END_TEST

START_TEST(what_is_no_number_is_refused_by_all) {
    static const char *const BAD[] = {"",      ".",     " 1",     "+1",     "-1",     "-0",   "0x10",
                                      "0x1p4", "inf",   "nan",    "1.2.3",  "1e",     "1e+",  "1e ",
                                      "e5",    "1e400", "0e 400", "1e 400", "1e3e 3", "1e19", "1,5"};
    expect_refusals(quantity_parse_count, BAD, COUNT_OF(BAD));
    expect_refusals(quantity_parse_bytes, BAD, COUNT_OF(BAD));
    expect_refusals(quantity_parse_duration, BAD, COUNT_OF(BAD));
}
END_TEST

SUITE(quantity, counts, sizes, durations, what_is_no_number_is_refused_by_all)
