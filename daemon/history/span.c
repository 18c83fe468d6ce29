#include "history/span.h"

#include "base/array.h"
#include "engine/model.h"
#include "history/figure_table.h"
#include "history/functions.h"

enum { MOST_SUMS = 100000 };
#define LATEST_MS INT64_C(100000000000000) /* in the year 5138 */

/* Returns how many it has added. */
static size_t list_slices(struct sql *sql, int level, int64_t first, int64_t last, struct buffer *slices) {
    size_t count = 0;
    for (sqlite3_stmt *row = SQL_QUERY(sql,
                                       "SELECT slice, first_child, start_unix_ms, end_unix_ms FROM slices "
                                       "WHERE period = ? AND slice BETWEEN ? AND ?",
                                       sql_integer(PERIODS[level]), sql_integer(first), sql_integer(last));
         sql_next(sql, row); count++)
        *ARRAY_APPEND(struct slice, *slices) =
            (struct slice){level, sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                           sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3)};
    return count;
}

static int latest_first(const void *a, const void *b) {
    const struct slice *first = a;
    const struct slice *second = b;
    return (first->start_ms < second->start_ms) - (first->start_ms > second->start_ms);
}

void span_cover(struct sql *sql, const struct span_query *query, int64_t step_ms, struct buffer *slices) {
    struct buffer waiting = {0};
    for (int level = 0; level < PERIOD_COUNT; level++)
        list_slices(sql, level, figure_table_last_summed(sql, level) + 1, INT64_MAX, &waiting);
    for (size_t i = 0; i < ARRAY_COUNT(struct slice, waiting); i++) {
        struct slice slice = ARRAY_ITEMS(struct slice, waiting)[i];
        bool is_sound = slice.start_ms >= 0 && slice.end_ms >= slice.start_ms && slice.end_ms < LATEST_MS;
        if (!is_sound || slice.start_ms >= query->to_ms || slice.end_ms <= query->from_ms)
            continue;
        bool is_inside = slice.start_ms >= query->from_ms && slice.end_ms <= query->to_ms;
        bool is_in_one_step = !step_ms || slice.start_ms / step_ms == (slice.end_ms - 1) / step_ms;
        if (slice.level && !(is_inside && is_in_one_step) &&
            list_slices(sql, slice.level - 1, slice.first_child, slice.number, &waiting))
            continue;
        if (is_inside || !query->only_whole_slices)
            *ARRAY_APPEND(struct slice, *slices) = slice;
    }
    buffer_free(&waiting);
    if (slices->size)
        qsort(slices->bytes, ARRAY_COUNT(struct slice, *slices), sizeof(struct slice), latest_first);
}

/* NULL if it is not wanted, or there is no room. */
static struct model_sums *find_model(struct span_sums *sums, struct lookup *lookup, int64_t id,
                                     const struct filter *models) {
    struct model_sums *model;
    HASH_FIND(hh, sums->models, &id, sizeof id, model);
    if (model)
        return model;
    const struct stored_model *stored = lookup_model(lookup, id);
    if (!filter_matches(models, labels_find(stored->labels, "model_name")))
        return NULL;
    if (HASH_COUNT(sums->models) == MOST_MODELS_SUMMED) {
        sums->has_left_out = true;
        return NULL;
    }
    model = alloc_zeroed(sizeof *model);
    model->id = id;
    model->stored = stored;
    model->from_ms = INT64_MAX;
    HASH_ADD(hh, sums->models, id, sizeof id, model);
    return model;
}

/* NULL if there is no room. */
static struct figure_sum *find_sum(struct span_sums *sums, struct model_sums *model,
                                   const struct stored_series *series) {
    struct figure_sum *sum;
    HASH_FIND(hh, model->by_series, &series->id, sizeof series->id, sum);
    sums->has_left_out |= !sum && sums->sum_count == MOST_SUMS;
    if (sum || sums->sum_count == MOST_SUMS)
        return sum;
    sum = alloc_zeroed(sizeof *sum);
    *sum = (struct figure_sum){series->id, series->label, .next = model->by_kind[series->kind]};
    model->by_kind[series->kind] = sum;
    HASH_ADD(hh, model->by_series, series, sizeof sum->series, sum);
    sums->sum_count++;
    return sum;
}

static struct distribution read_figure(sqlite3_stmt *row) {
    const void *bytes = sqlite3_column_blob(row, 7);
    return (struct distribution){{(uint64_t)sqlite3_column_int64(row, 2), sqlite3_column_double(row, 3),
                                  sqlite3_column_double(row, 4), sqlite3_column_double(row, 5),
                                  sqlite3_column_double(row, 6)},
                                 stored_buckets(bytes, sqlite3_column_bytes(row, 7))};
}

void span_sums_add(struct span_sums *sums, struct lookup *lookup, const struct slice *slice,
                   const struct filter *models, const bool *kinds) {
    struct sql *sql = &lookup->sql;
    for (sqlite3_stmt *row =
             SQL_QUERY(sql,
                       "SELECT model, series, count, sum, sum_of_squares, min, max, buckets FROM figures "
                       "WHERE period = ? AND slice = ? ORDER BY model DESC",
                       sql_integer(PERIODS[slice->level]), sql_integer(slice->number));
         sql_next(sql, row);) {
        const struct stored_series *series = stored_series_find(&lookup->names, sql, sqlite3_column_int64(row, 1));
        if (series->kind == FIGURE_KINDS || (kinds && !kinds[series->kind]))
            continue;
        struct model_sums *model = find_model(sums, lookup, sqlite3_column_int64(row, 0), models);
        struct figure_sum *sum = model ? find_sum(sums, model, series) : NULL;
        if (!sum)
            continue;
        struct distribution more = read_figure(row);
        figure_merge(&sum->value, &more);
        model->from_ms = slice->start_ms < model->from_ms ? slice->start_ms : model->from_ms;
        model->to_ms = slice->end_ms > model->to_ms ? slice->end_ms : model->to_ms;
    }
}

static void free_sum(struct figure_sum *sum) {
    distribution_free(&sum->value);
    free(sum);
}

static void free_model(struct model_sums *model) {
    HASH_FREE_ALL(struct figure_sum, model->by_series, free_sum);
    free(model);
}

void span_sums_free(struct span_sums *sums) {
    HASH_FREE_ALL(struct model_sums, sums->models, free_model);
    *sums = (struct span_sums){0};
}

const struct distribution *model_sums_get(const struct model_sums *model, enum figure_kind kind, const char *label) {
    static const struct distribution NOTHING;
    for (const struct figure_sum *sum = model->by_kind[kind]; sum; sum = sum->next)
        if (strcmp(sum->label, label) == 0)
            return &sum->value;
    return &NOTHING;
}

double model_sums_rate(const struct model_sums *model, enum rated rated) {
    static const enum figure_kind KINDS[] = {FIGURE_LIVE_SECONDS, FIGURE_GENERATED_TOKENS, FIGURE_PROMPT_TOKENS,
                                             FIGURE_OUTCOMES, FIGURE_BACKLOG};
    double totals[RATED_KINDS] = {0};
    for (size_t i = 0; i < COUNT_OF(KINDS); i++)
        for (const struct figure_sum *sum = model->by_kind[KINDS[i]]; sum; sum = sum->next)
            figure_add_to_rated(totals, KINDS[i], sum->label, sum->value.moments.sum);
    /* What rounding leaves of a backlog's own time is none. */
    return totals[RATED_SECONDS] > 1e-6 ? totals[rated] / totals[RATED_SECONDS] : NAN;
}

bool model_sums_is_shown(const struct model_sums *model) {
    return !model->stored->is_proxied || model->by_kind[FIGURE_OUTCOMES] ||
           labels_find(model->stored->labels, "model_name");
}
