#include "history/span_answer.h"

#include "base/array.h"
#include "format/incident_json.h"
#include "history/span_charts.h"
#include "history/span_model.h"

enum { ANSWER_SCHEMA_VERSION = 1, MOST_INCIDENTS = 1000 };

static json_t *unix_time(int64_t unix_ms) {
    return json_from_double(unix_ms ? (double)unix_ms / 1000 : NAN);
}

/* Takes over the value. */
static void write_key(struct buffer *out, const char *key, json_t *value) {
    buffer_printf(out, "  \"%s\": ", key);
    json_append(out, value, 1);
    buffer_add_text(out, ",\n");
}

static void is_model_wanted(sqlite3_context *context, int count, sqlite3_value **values) {
    (void)count;
    sqlite3_result_int(context,
                       filter_matches(sqlite3_user_data(context), (const char *)sqlite3_value_text(values[0])));
}

static json_t *incident_json(struct lookup *lookup, sqlite3_stmt *row) {
    int64_t model = sqlite3_column_int64(row, 2);
    struct incident incident = {.kind = sql_column_text(row, 1),
                                .labels = model ? lookup_model(lookup, model)->labels : NULL,
                                .group = sql_column_text(row, 3),
                                .pid = (uint32_t)sqlite3_column_int64(row, 4),
                                .pid_label = sql_column_text(row, 5),
                                .gpu_uuid = sql_column_text(row, 6),
                                .text = sql_column_text(row, 7)};
    return json_from_incident(&incident, (double)sqlite3_column_int64(row, 0) / 1000);
}

#define WANTED_INCIDENTS                                              \
    "incidents WHERE unix_ms BETWEEN ?1 AND ?2 AND (model ISNULL OR " \
    "is_model_wanted((SELECT name FROM models WHERE id = model)))"

static void write_incidents(struct lookup *lookup, const struct span_query *query, struct buffer *out) {
    struct sql *sql = &lookup->sql;
    struct sql_value from = sql_integer(query->from_ms);
    struct sql_value to = sql_integer(query->to_ms);
    sql_check(sql, sqlite3_create_function(sql->db, "is_model_wanted", 1, SQLITE_UTF8, (void *)&query->models,
                                           is_model_wanted, NULL, NULL));
    json_t *list = json_array();
    for (sqlite3_stmt *row = SQL_QUERY(
             sql,
             "SELECT * FROM (SELECT unix_ms, kind, model, engine_group, pid, pid_label, gpu_uuid, text, number "
             "FROM " WANTED_INCIDENTS
             " ORDER BY kind LIKE 'gpu_throttle%', kind LIKE '%started' OR kind LIKE '%stopped', number DESC LIMIT ?3) "
             "ORDER BY unix_ms, number",
             from, to, sql_integer(MOST_INCIDENTS));
         sql_next(sql, row);)
        json_array_append_new(list, incident_json(lookup, row));
    int64_t count = (int64_t)json_array_size(list);
    if (count == MOST_INCIDENTS)
        count = SQL_RUN(sql, "SELECT count(*) FROM " WANTED_INCIDENTS, from, to);
    write_key(out, "incidents_matched", json_integer(count));
    write_key(out, "incidents", list);
}

static int first_stored_first(const struct figure_sum *a, const struct figure_sum *b) {
    return (a->series > b->series) - (a->series < b->series);
}

static int oldest_first(const struct model_sums *a, const struct model_sums *b) {
    return a->from_ms != b->from_ms ? (a->from_ms > b->from_ms) - (a->from_ms < b->from_ms)
                                    : (a->id > b->id) - (a->id < b->id);
}

static void write_models(struct span_sums *sums, bool with_buckets, struct buffer *out) {
    bool has_any = false;
    HASH_SORT(sums->models, oldest_first);
    buffer_add_text(out, "  \"models\": [");
    for (struct model_sums *model = sums->models; model; model = model->hh.next) {
        if (!model_sums_is_shown(model))
            continue;
        for (enum figure_kind kind = 0; kind < FIGURE_KINDS; kind++)
            LL_SORT(model->by_kind[kind], first_stored_first);
        buffer_add_text(out, has_any ? ",\n    " : "\n    ");
        json_append(out, span_model_json(model, with_buckets), with_buckets ? JSON_ONE_LINE : 2);
        has_any = true;
    }
    buffer_add_text(out, has_any ? "\n  ]\n}\n" : "]\n}\n");
}

/* All in one transaction, since the writer moves figures from slice to slice. The latest slices come first, so
 * those are the models and the times that remain if it is cut short. */
bool span_answer_write(struct lookup *lookup, const struct span_query *query, struct buffer *out) {
    struct sql *sql = &lookup->sql;
    struct buffer slices = {0};
    struct span_sums sums = {0};
    int64_t from_ms = 0;
    int64_t to_ms = 0;
    SQL_RUN(sql, "BEGIN");
    write_incidents(lookup, query, out);
    span_cover(sql, query, 0, &slices);
    for (size_t i = 0; i < ARRAY_COUNT(struct slice, slices) && !sql->failure; i++) {
        const struct slice *slice = &ARRAY_ITEMS(struct slice, slices)[i];
        span_sums_add(&sums, lookup, slice, &query->models, NULL);
        from_ms = slice->start_ms;
        to_ms = slice->end_ms > to_ms ? slice->end_ms : to_ms;
    }
    write_key(out, "from_unix_seconds", unix_time(from_ms));
    write_key(out, "to_unix_seconds", unix_time(to_ms));
    buffer_add_text(out, "  \"charts\": ");
    if (query->points)
        span_charts_write(lookup, query, &sums, from_ms, to_ms, out);
    buffer_add_text(out, query->points ? ",\n" : "null,\n");
    SQL_RUN(sql, "COMMIT");
    write_models(&sums, query->with_buckets, out);

    bool has_left_out = sums.has_left_out;
    span_sums_free(&sums);
    buffer_free(&slices);
    return has_left_out;
}

void span_answer_write_head(const struct history_extent *extent, bool is_complete, const char *problem,
                            struct buffer *out) {
    buffer_add_text(out, "{\n");
    write_key(out, "schema_version", json_integer(ANSWER_SCHEMA_VERSION));
    write_key(out, "time_unix_seconds", json_from_unix_seconds(unix_seconds()));
    write_key(out, "complete", json_boolean(is_complete));
    write_key(out, "problem", json_from_text(problem));
    write_key(out, "kept",
              json_pack("{so so so}", "figures_since_unix_seconds", json_from_double(extent->figures_since),
                        "requests_since_unix_seconds", json_from_double(extent->requests_since),
                        "all_requests_since_unix_seconds", json_from_double(extent->all_requests_since)));
}
