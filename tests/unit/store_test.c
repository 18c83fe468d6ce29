#include "store/store.h"

#include "store/cursor.h"
#include "suites.h"

static const struct store_settings SETTINGS = {
    .max_series = 100, .max_family_series = 100, .max_quantile_bytes = 1 << 20};

static struct family *claim(struct store *store, const char *name, enum metric_type type) {
    enum loss refusal;
    return store_claim_family(store, &(struct family_spec){.name = name, .help = "", .type = type}, &refusal);
}

static struct series *hold(struct store *store, const char *name, enum metric_type type, const char *value,
                           struct bounds bounds) {
    struct family *family = claim(store, name, type);
    struct series *series = store_hold(family, &(struct labels){1, {{"n", value}}}, bounds);
    store_release_family(family);
    return series;
}

static struct series *hold_counter(struct store *store, const char *name, const char *value) {
    return hold(store, name, TYPE_COUNTER, value, (struct bounds){0});
}

static void remove_series(struct series *series) {
    store_remove(series);
    store_release(series);
}

static const struct series *next_own_series(struct store_cursor *cursor) {
    for (;;) {
        const struct series *series = cursor_next_series(cursor);
        if (series && !series->family->spec.builtin)
            return series;
        if (!series && !cursor_next_family(cursor))
            return NULL;
    }
}

START_TEST(a_cursor_outlives_what_it_points_at_and_sees_nothing_twice) {
    struct store *store = store_new(&SETTINGS);
    struct series *first = hold_counter(store, "a", "1");
    struct series *second = hold_counter(store, "a", "2");
    struct series *alone = hold_counter(store, "b", "1");
    struct series *last = hold_counter(store, "c", "1");
    struct store_cursor cursor;
    cursor_open(&cursor, store);
    ck_assert_ptr_eq(next_own_series(&cursor), first);
    remove_series(first);
    remove_series(second);
    remove_series(alone);
    hold_counter(store, "a", "1");
    ck_assert_ptr_eq(next_own_series(&cursor), last);
    ck_assert_ptr_null(next_own_series(&cursor));
    cursor_close(&cursor);
    store_free(store);
}
END_TEST

START_TEST(a_family_that_has_gone_frees_its_names) {
    struct store *store = store_new(&(struct store_settings){.max_series = 1, .max_family_series = 1});
    struct series *counter = hold_counter(store, "x_total", "1");
    ck_assert_ptr_null(claim(store, "x", TYPE_GAUGE));
    remove_series(counter);
    struct family *gauges = claim(store, "x", TYPE_GAUGE);
    ck_assert_ptr_nonnull(gauges);
    /* Its place under --max-series is free too. */
    struct gauge_source source = {0};
    ck_assert(gauge_attach(gauges, &(struct labels){0}, &source));
    store_free(store);
}
END_TEST

static size_t tidy_and_count(struct store *store, uint64_t now_ns) {
    while (store_tidy(store, now_ns))
        continue;
    return HASH_COUNT(store_find_family(store, "c")->series);
}

START_TEST(what_was_live_at_a_save_stays_for_a_day_and_no_longer) {
    enum { SERIES = 10100, KEPT = 10000 };
    const struct store_settings settings = {.max_series = SERIES, .max_family_series = SERIES, .forget_after_ns = 1};
    struct store *store = store_new(&settings);
    for (int i = 0; i < SERIES; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        store_release_at(hold_counter(store, "c", name), (struct end_time){1000, true});
    }
    ck_assert_uint_eq(tidy_and_count(store, 1000 + ENDED_GRACE_NS - 1), SERIES);
    ck_assert_uint_eq(tidy_and_count(store, 1000 + ENDED_GRACE_NS), KEPT);
    ck_assert_uint_eq(loss_take(LOSS_SERIES_AGED), SERIES - KEPT);
    store_free(store);
}
END_TEST

static double count_of(const struct series *series) {
    return series->histogram ? (double)histogram_count(series->histogram) : series->value;
}

/* Returns the growth of all series since the last scrape, as a scraper would add it up. */
static double scrape(struct store *store) {
    struct store_cursor cursor;
    double growth = 0;
    cursor_open(&cursor, store);
    for (const struct series *series; (series = next_own_series(&cursor));) {
        growth += count_of(series) - (series->histogram ? (double)series->histogram->seen_count : series->seen_value);
        series_mark_seen(series);
        if (series->histogram) {
            struct distribution all = histogram_since_start(series->histogram);
            ck_assert(distribution_is_complete(&all));
            distribution_free(&all);
        }
    }
    cursor_close(&cursor);
    return growth;
}

START_TEST(whatever_gives_way_every_count_is_seen_once_and_no_live_series_is_folded) {
    enum { LIVE = 6 };
    static const double BOUNDS[] = {1, 2, 3};
    const struct store_settings settings = {.max_series = 10, .max_family_series = 7, .max_quantile_bytes = 200};
    struct store *store = store_new(&settings);
    struct series *live[LIVE] = {0};
    double recorded = 0;
    double seen = 0;
    uint64_t seed = 7;
    for (int step = 0; step < 50000; step++) {
        struct series **series = &live[random_next(&seed) % LIVE];
        unsigned action = random_next(&seed) % 16;
        if (!*series) {
            char value[] = {(char)('a' + random_next(&seed) % 26), '\0'};
            *series = action % 2 ? hold_counter(store, "c", value)
                                 : hold(store, "h", TYPE_HISTOGRAM, value, (struct bounds){BOUNDS, action % 3});
            ck_assert_ptr_ne(*series, (*series)->family->overflow);
        } else if (action == 0) {
            seen += scrape(store);
        } else if (action < 4) {
            store_release(*series);
            *series = NULL;
        } else if ((*series)->histogram) {
            histogram_observe((*series)->histogram, random_fraction(&seed) * 4, 1, WINDOW_SLICES + step / 100);
            recorded++;
        } else {
            counter_add(*series, 1);
            recorded++;
        }
        while (store_is_short_of_memory(store) && (store_forget_oldest_histogram(store, NULL) || store_coarsen(store)))
            continue;
    }
    ck_assert_double_eq(seen + scrape(store), recorded);
    ck_assert_uint_gt(loss_take(LOSS_SERIES_DISPLACED), 1000);
    ck_assert_uint_gt(loss_take(LOSS_SERIES_REPLACED), 10);
    store_free(store);
}
END_TEST

SUITE(store, a_cursor_outlives_what_it_points_at_and_sees_nothing_twice, a_family_that_has_gone_frees_its_names,
      what_was_live_at_a_save_stays_for_a_day_and_no_longer,
      whatever_gives_way_every_count_is_seen_once_and_no_live_series_is_folded)
