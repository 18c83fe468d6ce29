#include "store/cursor.h"

#include "suites.h"

static const struct store_settings SETTINGS = {
    .max_series = 100, .max_family_series = 100, .max_quantile_bytes = 1 << 20};

static struct series *hold_counter(struct store *store, const char *name, const char *value) {
    struct family *family = store_family(store, &(struct family_spec){.name = name, .help = ""});
    struct series *series = store_hold(store, family, &(struct labels){1, {{"n", value}}});
    store_release_family(store, family);
    return series;
}

static void remove_series(struct store *store, struct series *series) {
    store_unhold(store, series, true);
    store_unreference(store, series);
}

START_TEST(a_cursor_outlives_what_it_points_at_and_sees_nothing_twice) {
    struct store *store = store_new(&SETTINGS);
    struct series *first = hold_counter(store, "a", "1"), *second = hold_counter(store, "a", "2");
    struct series *alone = hold_counter(store, "b", "1"), *last = hold_counter(store, "c", "1");
    struct store_cursor cursor;
    cursor_open(&cursor, store);
    while (cursor_next(&cursor) != first)
        continue;
    remove_series(store, first);
    remove_series(store, second);
    remove_series(store, alone);
    hold_counter(store, "a", "1");
    ck_assert_ptr_eq(cursor_next(&cursor), last);
    ck_assert_ptr_null(cursor_next(&cursor));
    cursor_close(&cursor);
    store_free(store);
}
END_TEST

START_TEST(a_family_that_has_gone_frees_its_names) {
    struct store *store = store_new(&SETTINGS);
    const struct family_spec gauge = {.name = "x", .help = "", .type = TYPE_GAUGE};
    struct series *counter = hold_counter(store, "x_total", "1");
    ck_assert_ptr_null(store_family(store, &gauge));
    remove_series(store, counter);
    ck_assert_ptr_nonnull(store_family(store, &gauge));
    ck_assert_uint_eq(store->generic_series_count, 0);
    store_free(store);
}
END_TEST

SUITE(store, a_cursor_outlives_what_it_points_at_and_sees_nothing_twice, a_family_that_has_gone_frees_its_names)
