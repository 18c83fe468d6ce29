#include "cli/results.h"
#include "cli/shares.h"
#include "cli/styled.h"
#include "cli/tail_ranks.h"
#include "suites.h"

#include <math.h>

enum { TRIALS = 2000 };

/* Normal values, or with `skewed` log-normal ones, as timings are. `spread` is relative to the mean. */
static struct sample draw(uint64_t *seed, int count, double mean, double spread, bool skewed) {
    double sum = 0, squares = 0, sigma = sqrt(log1p(spread * spread));
    for (int i = 0; i < count; i++) {
        double radius = sqrt(-2 * log1p(-random_fraction(seed))), z = radius * cos(2 * M_PI * random_fraction(seed));
        double value = mean * (skewed ? exp(sigma * z - sigma * sigma / 2) : 1 + spread * z);
        sum += value;
        squares += value * value;
    }
    return (struct sample){count, sum / count, sqrt((squares - sum * sum / count) / (count - 1))};
}

START_TEST(students_t_matches_its_tables) {
    static const double ROWS[][3] = {{0.05, 1, 12.706205},  {0.05, 2, 4.302653},   {0.01, 5, 4.032143},
                                     {0.05, 30, 2.042272},  {0.001, 10, 4.586894}, {0.5, 3, 0.764892},
                                     {0.05, 1e5, 1.959988}, {0.05, 1e12, 1.959964}};
    for (size_t i = 0; i < sizeof ROWS / sizeof *ROWS; i++)
        ck_assert_double_eq_tol(student_critical(ROWS[i][0], ROWS[i][1]), ROWS[i][2], 1e-6);
    ck_assert_double_eq(student_tails(0, 7), 1);
}

/* Three binomial deviations around 5% of 2,000 are 71 to 129. */
START_TEST(equal_means_give_about_5_percent_false_alarms) {
    static const struct {
        int before, after;
        double spread_after;
        bool skewed;
    } CASES[] = {{1000, 1000, 0.1, false}, {10, 10, 0.1, false}, {200, 8, 0.3, false}, {200, 200, 0.1, true}};
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        int alarms = 0;
        for (int trial = 0; trial < TRIALS; trial++) {
            struct sample before = draw(&seed, CASES[i].before, 1e-3, 0.1, CASES[i].skewed);
            struct sample after = draw(&seed, CASES[i].after, 1e-3, CASES[i].spread_after, CASES[i].skewed);
            alarms += welch_test(before, after, 0.95).p < 0.05;
        }
        ck_assert_msg(alarms >= 71 && alarms <= 129, "case %zu had %d alarms", i, alarms);
    }
}

START_TEST(the_interval_covers_the_true_ratio_and_agrees_with_the_test) {
    uint64_t seed = 2;
    int misses = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        struct sample before = draw(&seed, 20, 1.1, 0.2, false), after = draw(&seed, 30, 1, 0.2, false);
        struct significance test = welch_test(before, after, 0.95);
        misses += test.low > 1.1 || test.high < 1.1;
        ck_assert((test.p < 0.05) == (test.low > 1 || test.high < 1));
    }
    ck_assert_msg(misses >= 71 && misses <= 129, "%d misses", misses);
}

START_TEST(odd_samples_get_no_false_answer) {
    struct sample constant = {100, 0.01, 0};
    ck_assert(welch_test(constant, (struct sample){100, 0.0100000000000001, 1e-19}, 0.95).p > 0.5);
    ck_assert(welch_test(constant, (struct sample){100, 0.0101, 0}, 0.95).p < 1e-9);
    ck_assert_double_nan(welch_test(constant, (struct sample){1, 5, NAN}, 0.95).p);
    ck_assert_double_eq(welch_test((struct sample){5, 0, 0}, (struct sample){5, 0, 0}, 0.95).p, 1);
    ck_assert_double_infinite(welch_test(constant, (struct sample){3, 0.01, 1}, 0.95).high);
    struct significance huge = welch_test((struct sample){9, 2e300, 1e299}, (struct sample){9, 1e300, 1e299}, 0.95);
    ck_assert(huge.low > 1.8 && huge.high < 2.2);
}

/* 1, 2, 3, 10, 14 without 1, 2, 3. */
START_TEST(earlier_samples_can_be_taken_out) {
    struct sample rest = sample_without((struct sample){5, 6, sqrt(32.5)}, (struct sample){3, 2, 1});
    ck_assert(rest.count == 2 && rest.mean == 12);
    ck_assert_double_eq_tol(rest.stddev, sqrt(8), 1e-12);
}

START_TEST(samples_can_be_put_together) {
    struct sample both = sample_with((struct sample){2, 12, sqrt(8)}, (struct sample){3, 2, 1});
    ck_assert(both.count == 5 && both.mean == 6);
    ck_assert_double_eq_tol(both.stddev, sqrt(32.5), 1e-12);
}

/* The lady tasting tea gets all four cups right once in 70, and three or more 17 times. */
START_TEST(fishers_test_matches_its_worked_example) {
    ck_assert_double_eq_tol(share_excess_p((struct share){0, 4}, (struct share){4, 4}), 1.0 / 70, 1e-12);
    ck_assert_double_eq_tol(share_test((struct share){3, 4}, (struct share){1, 4}), 34.0 / 70, 1e-12);
    ck_assert_double_eq(share_test((struct share){0, 9}, (struct share){0, 5}), 1);
    ck_assert_double_nan(share_test((struct share){0, 0}, (struct share){1, 5}));
    /* 1.96 standard errors apart, by the exact sum and by the normal curve. */
    ck_assert_double_eq_tol(share_test((struct share){10000, 1e9}, (struct share){10280, 1e9}), 0.05, 0.001);
    ck_assert_double_eq_tol(share_test((struct share){1e6, 1e12}, (struct share){1002775, 1e12}), 0.05, 0.001);
}

/* Exponential times, of which the share `slow` takes ten times as long. */
static struct buffer draw_bins(uint64_t *seed, int count, double scale, double slow) {
    struct buffer bins = {0};
    for (int i = 0; i < count; i++) {
        double value = -log1p(-random_fraction(seed)) * (random_fraction(seed) < slow ? 10 : 1);
        *ARRAY_APPEND(struct bin, bins) = (struct bin){value * scale, 1};
    }
    bins_sort(&bins);
    return bins;
}

/* It is exact, but counts are whole, so it raises fewer than 5% of 300 alarms. Three deviations above that are 26. */
START_TEST(the_p99_interval_covers_the_true_ratio_and_agrees_with_the_test) {
    uint64_t seed = 4;
    int misses = 0;
    int found = 0;
    for (int trial = 0; trial < 300; trial++) {
        struct buffer before = draw_bins(&seed, 1000, 1, 0);
        struct buffer after = draw_bins(&seed, 700, 1.5, 0);
        struct significance test = p99_test((struct binned){&before, 1}, (struct binned){&after, 1}, 0, 0.95);
        misses += test.low > 1 / 1.5 || test.high < 1 / 1.5;
        found += test.p < 0.05;
        ck_assert((test.p < 0.05) == (test.low > 1 || test.high < 1));
        buffer_free(&before);
        buffer_free(&after);
    }
    ck_assert_msg(misses > 0 && misses <= 26 && found > 240, "%d misses, %d found", misses, found);
}

static struct remainder outline_of(struct buffer bins) {
    struct outline outline = {.p50 = bins_quantile(&bins, 0.5),
                              .p90 = bins_quantile(&bins, 0.9),
                              .p99 = bins_quantile(&bins, 0.99),
                              .max = bins_quantile(&bins, 1),
                              .error = 0.006};
    ARRAY_EACH(struct bin, bin, bins)
        outline.sample = sample_with(outline.sample, (struct sample){1, bin->value, NAN});
    buffer_free(&bins);
    return (struct remainder){.whole = outline, .independence = 1};
}

START_TEST(a_files_tail_is_found_when_it_grows_and_not_by_chance) {
    uint64_t seed = 5;
    int alarms = 0;
    int found = 0;
    for (int trial = 0; trial < 100; trial++) {
        struct remainder plain = outline_of(draw_bins(&seed, 2000, 1, 0));
        struct remainder tailed = outline_of(draw_bins(&seed, 2000, 1 / 1.45, 0.05));
        struct remainder again = outline_of(draw_bins(&seed, 2000, 1 / 1.45, 0.05));
        found += tail_growth_test(&plain, &tailed).p < 0.05;
        alarms += tail_growth_test(&again, &tailed).p < 0.05;
    }
    ck_assert_msg(alarms <= 2 && found >= 90, "%d alarms, %d found", alarms, found);
}

static const char *const FILES[] = {
    "{\"schema_version\": 1, \"benchmarks\": [{\"name\": \"a\\u00e9\xc3\xa9\", \"runs\": 10, \"mean_seconds\": 1.5e-3, "
    "\"stddev_seconds\": null}, {\"name\": \"b\", \"runs\": 2, \"mean_seconds\": 1, \"stddev_seconds\": 0, \"x\": "
    "false}]}",
    "{\"schema_version\": 1, \"models\": [{\"model_name\": \"m\", \"labels\": {\"a\": \"b\"}, \"phases\": {\"p\": "
    "{\"since_start\": {\"count\": 2, \"mean_seconds\": 1, \"stddev_seconds\": 1}}}}], \"series\": [{\"name\": \"s\", "
    "\"since_start\": {\"count\": 2, \"mean\": -1, \"stddev\": 1}}]}"};

/* Returns the error, which is empty if there was none. */
static const char *read_bytes(const char *bytes, size_t size) {
    struct results results;
    struct buffer error = {0};
    bool good = results_read(&results, bytes, size, "since_start", &error);
    ck_assert(good == !error.size);
    results_free(&results);
    return scratch_take(&error);
}

START_TEST(a_file_cut_anywhere_is_said_to_be_cut) {
    for (size_t i = 0; i < 2; i++) {
        ck_assert_str_eq(read_bytes(FILES[i], strlen(FILES[i])), "");
        for (size_t size = 1; size < strlen(FILES[i]); size++) {
            const char *error = read_bytes(FILES[i], size);
            ck_assert_msg(strstr(error, "cut short"), "at %zu: %s", size, error);
        }
    }
    scratch_clear();
}

START_TEST(damaged_files_give_printable_errors) {
    uint64_t seed = 3;
    for (int trial = 0; trial < 5000; trial++) {
        char *bytes = (char *)textf("%s", FILES[trial % 2]);
        size_t size = strlen(bytes);
        for (int edit = trial % 3; edit >= 0; edit--)
            bytes[random_next(&seed) % (trial % 7 ? size : 4)] = (char)random_next(&seed);
        bool printable = true;
        for (const char *c = read_bytes(bytes, size); *c; c++)
            printable &= (unsigned char)*c >= ' ';
        ck_assert(printable);
        scratch_clear();
    }
}

SUITE(compare, students_t_matches_its_tables, equal_means_give_about_5_percent_false_alarms,
      the_interval_covers_the_true_ratio_and_agrees_with_the_test, odd_samples_get_no_false_answer,
      earlier_samples_can_be_taken_out, samples_can_be_put_together, fishers_test_matches_its_worked_example,
      the_p99_interval_covers_the_true_ratio_and_agrees_with_the_test,
      a_files_tail_is_found_when_it_grows_and_not_by_chance, a_file_cut_anywhere_is_said_to_be_cut,
      damaged_files_give_printable_errors)
