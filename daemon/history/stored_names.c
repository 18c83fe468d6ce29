#include "history/stored_names.h"

#include "base/text.h"
#include "format/json.h"

static char *pack_labels(const char *name, const char *json_text) {
    json_t *object = json_loads(json_text ? json_text : "", 0, NULL);
    struct buffer repaired = {0};
    struct buffer packed = {0};
    struct labels labels;
    labels_clear(&labels);
    text_add_utf8(&repaired, name ? name : "");
    labels_add(&labels, "model_name", buffer_text(&repaired));
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value)
        if (*key && json_is_string(value) && labels.count < LABELS_MAX)
            labels_add(&labels, key, json_string_value(value));
    labels_pack(&labels, &packed);
    buffer_free(&repaired);
    json_decref(object);
    return packed.bytes;
}

const struct stored_model *stored_model_find(struct stored_names *names, struct sql *sql, int64_t id) {
    struct stored_model *model;
    HASH_FIND(hh, names->models, &id, sizeof id, model);
    if (model)
        return model;
    model = alloc_zeroed(sizeof *model);
    model->id = id;
    sqlite3_stmt *row = SQL_QUERY(sql, "SELECT name, labels, proxied FROM models WHERE id = ?", sql_integer(id));
    bool is_found = sql_next(sql, row);
    model->labels = is_found ? pack_labels(sql_column_text(row, 0), sql_column_text(row, 1)) : pack_labels(NULL, NULL);
    model->is_proxied = is_found && sqlite3_column_int(row, 2);
    sqlite3_reset(row);
    HASH_ADD(hh, names->models, id, sizeof id, model);
    return model;
}

const struct stored_series *stored_series_find(struct stored_names *names, struct sql *sql, int64_t id) {
    struct stored_series *series;
    HASH_FIND(hh, names->series, &id, sizeof id, series);
    if (series)
        return series;
    sqlite3_stmt *row = SQL_QUERY(sql, "SELECT name, label FROM series WHERE id = ?", sql_integer(id));
    bool is_found = sql_next(sql, row) && sql_column_text(row, 0) && sql_column_text(row, 1);
    series = alloc_zeroed(sizeof *series);
    series->id = id;
    series->kind = is_found ? figure_named(sql_column_text(row, 0)) : FIGURE_KINDS;
    series->label = copy_text(is_found ? sql_column_text(row, 1) : "");
    sqlite3_reset(row);
    HASH_ADD(hh, names->series, id, sizeof id, series);
    return series;
}

static void free_model(struct stored_model *model) {
    free(model->labels);
    free(model);
}

static void free_series(struct stored_series *series) {
    free(series->label);
    free(series);
}

void stored_names_free(struct stored_names *names) {
    HASH_FREE_ALL(struct stored_model, names->models, free_model);
    HASH_FREE_ALL(struct stored_series, names->series, free_series);
}

int64_t stored_model_id(struct sql *sql, const char *labels, bool is_proxied) {
    struct buffer json = {0};
    json_append(&json, json_from_labels(labels, "model_name"), JSON_ONE_LINE);
    struct sql_value name = sql_text(labels_find(labels, "model_name"));
    struct sql_value others = sql_text(buffer_text(&json));
    int64_t id = SQL_RUN(sql, "SELECT id FROM models WHERE name IS ? AND labels = ?", name, others);
    if (!id) {
        SQL_RUN(sql, "INSERT INTO models (name, labels, proxied) VALUES (?, ?, 0)", name, others);
        id = sqlite3_last_insert_rowid(sql->db);
    }
    if (is_proxied)
        SQL_RUN(sql, "UPDATE models SET proxied = 1 WHERE id = ? AND NOT proxied", sql_integer(id));
    buffer_free(&json);
    return id;
}

int64_t stored_series_id(struct sql *sql, enum figure_kind kind, const char *label) {
    struct sql_value name = sql_text(FIGURES[kind].name);
    int64_t id = SQL_RUN(sql, "SELECT id FROM series WHERE name = ? AND label = ?", name, sql_text(label));
    if (id)
        return id;
    SQL_RUN(sql, "INSERT INTO series (name, label) VALUES (?, ?)", name, sql_text(label));
    return sqlite3_last_insert_rowid(sql->db);
}

/* A slice has every model and series of its children, so the slices that no other sums are enough to look at. */
#define OUTERMOST_FIGURES                                                                                           \
    "slices AS s CROSS JOIN figures USING (period, slice) WHERE s.slice > coalesce((SELECT max(slice) FROM slices " \
    "WHERE period = (SELECT min(period) FROM slices WHERE period > s.period)), 0)"

void stored_names_remove_unused(struct sql *sql) {
    SQL_RUN(sql, "DELETE FROM series WHERE id NOT IN (SELECT series FROM " OUTERMOST_FIGURES ")");
    SQL_RUN(sql, "DELETE FROM models WHERE id NOT IN (SELECT model FROM " OUTERMOST_FIGURES
                 " UNION SELECT model FROM request_blocks UNION SELECT model FROM incidents WHERE model NOT NULL"
                 " UNION SELECT model FROM requests"
                 " WHERE number > coalesce((SELECT max(last) FROM request_blocks), 0))");
}
