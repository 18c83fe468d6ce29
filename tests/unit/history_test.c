/* What takes the history a hundred days to reach, by handing it parcels directly. */
#include "history/archive.h"

#include "history/span.h"
#include "suites.h"

#include <math.h>
#include <unistd.h>

enum { DAYS = 100, SLICES_PER_DAY = 20, SLICES = DAYS * SLICES_PER_DAY, REQUESTS_PER_SLICE = 12, FAILED_ONE_IN = 20 };
#define SLICE_MS (INT64_C(86400000) / SLICES_PER_DAY)
#define FIRST_MS INT64_C(1728000000000)

struct rig {
    char directory[32];
    struct database database;
    struct archive archive;
    uint64_t request_count;
};

static double tokens_of(int64_t slice) {
    return (double)(slice % 97 + 1);
}

/* Every slice has a model and a phase of its own, as if there were a deploy each time. */
static struct parcel *make_parcel(struct rig *rig, int64_t slice) {
    char labels[64] = {0};
    char phase[32];
    snprintf(labels, sizeof labels - 1, "model_name%cm%cversion%c%lld", 0, 0, 0, (long long)slice);
    snprintf(phase, sizeof phase, "phase %lld", (long long)slice);
    struct parcel *parcel = parcel_new();
    parcel->start_ms = FIRST_MS + slice * SLICE_MS;
    parcel->end_ms = parcel->start_ms + 1000;
    parcel_add_model(parcel, labels, false);
    parcel_add_figure(parcel, FIGURE_GENERATED_TOKENS, "", (struct distribution){.moments.sum = tokens_of(slice)});
    parcel_add_figure(parcel, FIGURE_PHASES, phase, (struct distribution){.moments = moments_of(1)});
    for (int i = 0; i < REQUESTS_PER_SLICE; i++) {
        uint64_t number = ++rig->request_count;
        struct request_row row = {.id = "a request's id of an ordinary length",
                                  .labels = labels,
                                  .serial = number,
                                  .begin_unix_ns = parcel->start_ms * 1000000,
                                  .ending = number % FAILED_ONE_IN ? OUTCOME_COMPLETED : OUTCOME_ERROR};
        parcel_add_request(parcel, number, number, &row);
    }
    return parcel;
}

static void write_slice(struct rig *rig, int64_t slice) {
    struct parcel *parcel = make_parcel(rig, slice);
    size_t written;
    ck_assert_int_eq(archive_write(&rig->archive, parcel, parcel->end_ms, &written).loss, LOSS_NONE);
    ck_assert_uint_eq(written, 1);
    ck_assert_int_le(rig->archive.facts.bytes, LEAST_HISTORY_BYTES);
    parcel_free(parcel);
}

/* Whatever slices are left of it, a span has exactly the figures of the time that they cover. */
static void check_span(struct lookup *lookup, int64_t first, int64_t last) {
    struct span_query query = {FIRST_MS + first * SLICE_MS, .to_ms = FIRST_MS + last * SLICE_MS + 1000};
    struct buffer slices = {0};
    struct span_sums sums = {0};
    int64_t from_ms = INT64_MAX;
    int64_t to_ms = 0;
    double tokens = 0;
    span_cover(&lookup->sql, &query, 0, &slices);
    for (size_t i = 0; i < ARRAY_COUNT(struct slice, slices); i++) {
        const struct slice *slice = &ARRAY_ITEMS(struct slice, slices)[i];
        from_ms = slice->start_ms;
        to_ms = i ? to_ms : slice->end_ms;
        span_sums_add(&sums, lookup, slice, &query.models, NULL);
        for (const struct model_sums *model = sums.models; model; model = model->hh.next) {
            ck_assert_ptr_nonnull(labels_find(model->stored->labels, "version"));
            ck_assert_ptr_nonnull(model->by_kind[FIGURE_PHASES]);
            tokens += model_sums_total(model, FIGURE_GENERATED_TOKENS);
        }
        span_sums_free(&sums);
    }
    ck_assert(from_ms <= query.from_ms && to_ms >= query.to_ms);
    for (int64_t slice = (from_ms - FIRST_MS) / SLICE_MS; FIRST_MS + slice * SLICE_MS < to_ms; slice++)
        tokens -= tokens_of(slice);
    ck_assert_double_eq(tokens, 0);
    buffer_free(&slices);
}

static void check_last_week(struct rig *rig) {
    const int64_t week = (int64_t)7 * SLICES_PER_DAY;
    struct lookup lookup = {0};
    uint64_t seed = 17;
    database_begin_reading(&rig->database, &lookup.sql);
    for (int i = 0; i < 50; i++) {
        int64_t first = SLICES - 1 - (int64_t)(random_next(&seed) % week);
        check_span(&lookup, first, first + (int64_t)(random_next(&seed) % (uint64_t)(SLICES - first)));
    }
    struct sql *sql = &lookup.sql;
    struct sql_value week_ago = sql_integer((FIRST_MS + (SLICES - week) * SLICE_MS) * 1000000);
    ck_assert_int_eq(
        SQL_RUN(sql, "SELECT count(*) FROM requests WHERE outcome = 'error' AND begin_unix_ns >= ?", week_ago),
        week * REQUESTS_PER_SLICE / FAILED_ONE_IN);
    ck_assert_int_gt(SQL_RUN(sql, "SELECT count(*) FROM requests WHERE outcome = 'completed'"), 500);
    ck_assert_int_eq(SQL_RUN(sql, "SELECT count(*) FROM requests WHERE model NOT IN (SELECT id FROM models)"), 0);
    ck_assert_int_lt(SQL_RUN(sql, "SELECT max((SELECT count(*) FROM models), (SELECT count(*) FROM series))"),
                     SLICES * 3 / 4);
    ck_assert_int_eq(sql->failure, 0);
    database_end_reading(&rig->database, sql);
    stored_names_free(&lookup.names);
}

START_TEST(the_hundredth_day_has_its_week_and_its_ordinary_requests_though_labels_never_repeat) {
    /* In memory, since so small a history waits for its disk at almost every commit. */
    struct rig rig = {.directory = "/dev/shm/history-test-XXXXXX"};
    ck_assert_ptr_nonnull(mkdtemp(rig.directory));
    database_init(&rig.database, rig.directory, "unit", false);
    rig.archive = (struct archive){&rig.database, LEAST_HISTORY_BYTES, .facts.extent = {NAN, NAN, NAN, 0}};
    for (int64_t slice = 0; slice < SLICES; slice++)
        write_slice(&rig, slice);
    check_last_week(&rig);
    database_close(&rig.database);
    ck_assert(unlink(rig.database.path) == 0 && unlink(rig.database.lock_path) == 0 && rmdir(rig.directory) == 0);
    database_free(&rig.database);
}
END_TEST

SUITE(history, the_hundredth_day_has_its_week_and_its_ordinary_requests_though_labels_never_repeat)
