#include "store/exemplars.h"

#include "engine/request_exemplars.h"
#include "format/text.h"
#include "store/store.h"
#include "suites.h"

#define SOME_UNIX_NS (1700000000 * NS_PER_SECOND)
#define HOUR_NS (3600 * NS_PER_SECOND)

static const struct store_settings SETTINGS = {
    .max_series = 10000, .max_family_series = 10000, .max_quantile_bytes = 1 << 20};
static const struct bounds NO_BOUNDS = {0};
static const struct bounds ONE_BOUND = BOUNDS_OF(1);
static const struct bounds NEGATIVE = BOUNDS_OF(-1);

static struct series *hold(struct store *store, const char *name, enum metric_type type, const char *value,
                           struct bounds bounds) {
    enum loss refusal;
    struct family_spec spec = {.name = name, .help = "", .type = type};
    struct family *family = store_claim_family(store, &spec, &refusal);
    struct series *series = store_hold(family, &(struct labels){1, {{"n", value}}}, bounds);
    store_release_family(family);
    return series;
}

static void set(struct series *series, double value, uint64_t unix_ns) {
    struct exemplar_labels *labels = exemplar_labels_new("id\0a\"b\0");
    series_set_exemplar(series, (struct exemplar){.value = value, .unix_ns = unix_ns, .labels = labels});
    exemplar_labels_drop(labels);
}

START_TEST(a_time_is_put_later_only_to_follow_what_was_served) {
    struct store *store = store_new(&SETTINGS);
    struct series *series = hold(store, "h", TYPE_HISTOGRAM, "", ONE_BOUND);
    set(series, 2, SOME_UNIX_NS);
    set(series, 1, SOME_UNIX_NS - NS_PER_SECOND);
    ck_assert_uint_eq(series_exemplar(series, 0)->unix_ns, SOME_UNIX_NS - NS_PER_SECOND);
    series_mark_exemplars_served(series);
    set(series, 0.5, SOME_UNIX_NS - NS_PER_MS);
    ck_assert_uint_eq(series_exemplar(series, 0)->unix_ns, SOME_UNIX_NS + 2 * NS_PER_MS);
    set(series, 0.25, SOME_UNIX_NS - HOUR_NS);
    ck_assert_double_eq(series_exemplar(series, 0)->value, 0.5);
    store_free(store);
}
END_TEST

START_TEST(a_clock_that_is_set_back_starts_the_series_afresh) {
    struct store *store = store_new(&SETTINGS);
    struct series *series = hold(store, "h", TYPE_HISTOGRAM, "", ONE_BOUND);
    uint64_t now_ns = clock_ns(CLOCK_REALTIME);
    set(series, 2, now_ns + HOUR_NS);
    series_mark_exemplars_served(series);
    set(series, 1, now_ns);
    ck_assert_uint_eq(series_exemplar(series, 0)->unix_ns, now_ns);
    ck_assert_ptr_null(series_exemplar(series, 1));
    store_free(store);
}
END_TEST

START_TEST(at_the_limit_the_series_longest_without_a_new_one_gives_way) {
    enum { SERIES = 600, LABEL_BYTES = 64 << 10 }; /* far larger than real ones, so that few are needed */
    static char packed[LABEL_BYTES] = "id";
    memset(packed + 3, 'x', LABEL_BYTES - 5);
    struct exemplar exemplar = {.value = 1, .unix_ns = SOME_UNIX_NS, .labels = exemplar_labels_new(packed)};
    struct store *store = store_new(&SETTINGS);
    struct series *all[SERIES];
    loss_take(LOSS_EXEMPLAR_MEMORY);
    for (int i = 0; i < SERIES; i++) {
        char value[16];
        snprintf(value, sizeof value, "%d", i);
        all[i] = hold(store, "c_total", TYPE_COUNTER, value, NO_BOUNDS);
        series_set_exemplar(all[i], exemplar);
        series_set_exemplar(all[0], exemplar);
    }
    size_t evicted = loss_take(LOSS_EXEMPLAR_MEMORY);
    ck_assert_uint_eq(SERIES - evicted, EXEMPLARS_MAX_BYTES / LABEL_BYTES - 1);
    for (size_t i = 0; i < SERIES; i++)
        ck_assert_int_eq(series_exemplar(all[i], 0) != NULL, i == 0 || i > evicted);

    store_remove(all[0]);
    store_release(all[0]);
    series_set_exemplar(all[1], exemplar);
    ck_assert_uint_eq(loss_take(LOSS_EXEMPLAR_MEMORY), 0);
    store_free(store);
    ck_assert_uint_eq(exemplar.labels->references, 1);
    exemplar_labels_drop(exemplar.labels);
}
END_TEST

START_TEST(openmetrics_has_them_only_where_it_defines_them) {
    struct store *store = store_new(&SETTINGS);
    set(hold(store, "c_total", TYPE_COUNTER, "", NO_BOUNDS), 3, SOME_UNIX_NS + 120 * NS_PER_MS);
    set(hold(store, "h", TYPE_HISTOGRAM, "", ONE_BOUND), 2, SOME_UNIX_NS);
    set(hold(store, "untyped", TYPE_COUNTER, "", NO_BOUNDS), 3, SOME_UNIX_NS);
    set(hold(store, "split", TYPE_HISTOGRAM, "", NEGATIVE), 2, SOME_UNIX_NS);
    struct buffer out = {0};
    struct body *body =
        openmetrics_body(&(struct view){.store = store}, &(struct exposition_options){.has_exemplars = true});
    while (body->next(body, &out))
        continue;
    body->destroy(body);
    const char *untyped = strstr(buffer_text(&out), "# TYPE untyped unknown\n");
    ck_assert_ptr_nonnull(strstr(out.bytes, "\nc_total 0 # {id=\"a\\\"b\"} 3 1700000000.12\n"));
    ck_assert_ptr_nonnull(strstr(
        out.bytes, "\nh_bucket{le=\"1.0\"} 0\nh_bucket{le=\"+Inf\"} 0 # {id=\"a\\\"b\"} 2 1700000000\nh_sum 0\n"));
    ck_assert_ptr_nonnull(untyped);
    ck_assert_ptr_nonnull(strstr(untyped, "\nsplit_bucket{"));
    ck_assert_ptr_null(strstr(untyped, " # {"));
    buffer_free(&out);
    store_free(store);
}
END_TEST

START_TEST(the_span_id_is_the_first_label_to_be_left_out) {
    static const struct {
        size_t id_length;
        bool has_id, has_span;
    } CASES[] = {{55, true, true}, {56, true, false}, {78, true, false}, {79, false, true}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        char name[REQUEST_ID_BYTES] = {0};
        memset(name, 'x', CASES[i].id_length);
        struct identity identity = {.name = name, .trace_id = "4bf92f3577b34da6a3ce929d0e0e4736", .span_id = 0xa1b2};
        struct exemplar_labels *labels = request_exemplar_labels(&(struct explained){.identity = &identity});
        ck_assert_pstr_eq(labels_find(labels->packed, "request_id"), CASES[i].has_id ? name : NULL);
        ck_assert_pstr_eq(labels_find(labels->packed, "span_id"), CASES[i].has_span ? "000000000000a1b2" : NULL);
        ck_assert_pstr_eq(labels_find(labels->packed, "trace_id"), identity.trace_id);
        exemplar_labels_drop(labels);
    }
}
END_TEST

SUITE(exemplars, a_time_is_put_later_only_to_follow_what_was_served, a_clock_that_is_set_back_starts_the_series_afresh,
      at_the_limit_the_series_longest_without_a_new_one_gives_way, openmetrics_has_them_only_where_it_defines_them,
      the_span_id_is_the_first_label_to_be_left_out)
