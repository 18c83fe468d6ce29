#include "history/figure_table.h"

#include "history/stored_names.h"

/* How many of a level's slices keep their children: for an hour, a day, a week and an hour, 60 days and 2 years. */
static const int64_t KEEP_CHILDREN[PERIOD_COUNT] = {0, 360, 1440, 1014, 1440, 730};

static struct sql_value period_of(int level) {
    return sql_integer(PERIODS[level]);
}

static int64_t last_slice_of(struct sql *sql, int level) {
    return SQL_RUN(sql, "SELECT max(slice) FROM slices WHERE period = ?", period_of(level));
}

/* A level may have lost all of its slices to the one above. */
int64_t figure_table_last_summed(struct sql *sql, int level) {
    int64_t last = 0;
    while (!last && ++level < PERIOD_COUNT)
        last = last_slice_of(sql, level);
    return last;
}

static int64_t next_slice(struct sql *sql) {
    int64_t last = 0;
    for (int level = 0; level < PERIOD_COUNT; level++) {
        int64_t own = last_slice_of(sql, level);
        last = own > last ? own : last;
    }
    return last + 1;
}

void figure_table_remove(struct sql *sql, int level, int64_t last_slice) {
    for (; level >= 0; level--) {
        SQL_RUN(sql, "DELETE FROM figures WHERE period = ? AND slice <= ?", period_of(level), sql_integer(last_slice));
        SQL_RUN(sql, "DELETE FROM slices WHERE period = ? AND slice <= ?", period_of(level), sql_integer(last_slice));
    }
}

/* Comes after its figures. The bytes are those on disk, near enough for sharing out the room. */
static void add_slice(struct sql *sql, int level, int64_t slice, int64_t start_ms, int64_t end_ms,
                      int64_t first_child) {
    SQL_RUN(sql,
            "INSERT INTO slices SELECT ?1, ?2, ?3, ?4, ?5, 40 + total(CASE WHEN count ISNULL THEN 28 ELSE 58 END + "
            "coalesce(length(buckets), 0) * 5 / 4) FROM figures WHERE period = ?1 AND slice = ?2",
            period_of(level), sql_integer(slice), sql_integer(start_ms), sql_integer(end_ms),
            sql_integer_if(first_child != 0, first_child));
}

/* One model at a time, since SQLite sorts them in memory. */
static void sum_figures(struct sql *sql, int level, int64_t first_child, int64_t parent) {
    for (sqlite3_stmt *row = SQL_QUERY(sql, "SELECT model FROM figures WHERE period = ? AND slice >= ? GROUP BY model",
                                       period_of(level), sql_integer(first_child));
         sql_next(sql, row);)
        SQL_RUN(sql,
                "INSERT INTO figures SELECT ?1, ?2, model, series, total(sum), sum(count), sum(sum_of_squares), "
                "min(min), max(max), sum_buckets(buckets) FROM figures WHERE period = ?3 AND model = ?5 AND slice IN "
                "(SELECT slice FROM slices WHERE period = ?3 AND slice >= ?4) GROUP BY series",
                period_of(level + 1), sql_integer(parent), period_of(level), sql_integer(first_child),
                sql_integer(sqlite3_column_int64(row, 0)));
}

static void remove_old_children(struct sql *sql, int level) {
    int64_t last = SQL_RUN(sql, "SELECT slice FROM slices WHERE period = ? ORDER BY slice DESC LIMIT 1 OFFSET ?",
                           period_of(level), sql_integer(KEEP_CHILDREN[level]));
    if (last)
        figure_table_remove(sql, level - 1, last);
}

/* Sums a level's outermost slices, unless the time now lies in the same longer period as they do. Returns whether
 * the level above may be due too. */
static bool sum_if_over(struct sql *sql, int level, int64_t now_ms) {
    sqlite3_stmt *row = SQL_QUERY(
        sql, "SELECT min(slice), min(start_unix_ms), max(end_unix_ms) FROM slices WHERE period = ? AND slice > ?",
        period_of(level), sql_integer(figure_table_last_summed(sql, level)));
    if (!sql_next(sql, row))
        return false;
    int64_t first_child = sqlite3_column_int64(row, 0);
    int64_t start_ms = sqlite3_column_int64(row, 1);
    int64_t end_ms = sqlite3_column_int64(row, 2);
    sqlite3_reset(row);
    int64_t period_ms = PERIODS[level + 1] * 1000;
    if (!first_child || start_ms / period_ms == now_ms / period_ms)
        return !first_child;
    int64_t parent = next_slice(sql);
    sum_figures(sql, level, first_child, parent);
    add_slice(sql, level + 1, parent, start_ms, end_ms, first_child);
    remove_old_children(sql, level + 1);
    return true;
}

/* A model that is forgotten and comes back within one slice is there twice. */
static void add_figure(struct sql *sql, int64_t slice, int64_t model, const struct figure *figure) {
    const struct moments *moments = &figure->value.moments;
    bool has_samples = moments->count != 0;
    int64_t series = stored_series_id(sql, figure->kind, figure->label);
    SQL_RUN(
        sql,
        "INSERT INTO figures VALUES (1, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (period, slice, model, series) DO "
        "UPDATE SET sum = sum + excluded.sum, count = count + excluded.count, "
        "sum_of_squares = sum_of_squares + excluded.sum_of_squares, "
        "min = min(min, excluded.min), max = max(max, excluded.max), buckets = add_buckets(buckets, excluded.buckets)",
        sql_integer(slice), sql_integer(model), sql_integer(series), sql_real_if(true, moments->sum),
        sql_integer_if(has_samples, (int64_t)moments->count), sql_real_if(has_samples, moments->squares),
        sql_real_if(has_samples, moments->min), sql_real_if(has_samples, moments->max),
        sql_blob(figure->value.buckets.bytes, figure->value.buckets.size));
}

void figure_table_write(struct sql *sql, const struct parcel *parcel) {
    if (!parcel->models.size)
        return;
    for (int level = 0; level + 1 < PERIOD_COUNT && sum_if_over(sql, level, parcel->start_ms); level++)
        continue;
    int64_t slice = next_slice(sql);
    ARRAY_EACH(struct model_figures, model, parcel->models) {
        int64_t id = stored_model_id(sql, model->labels, model->is_proxied);
        ARRAY_EACH(struct figure, figure, model->figures)
            add_figure(sql, slice, id, figure);
    }
    add_slice(sql, 0, slice, parcel->start_ms, parcel->end_ms, 0);
}
