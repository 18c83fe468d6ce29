#include "history/eviction.h"

#include "history/figure_table.h"
#include "history/incident_table.h"
#include "history/request_table.h"

#define WEEK_MS (INT64_C(7) * 24 * 3600 * 1000)

/* Figures lose this share of the budget at a time, which is about what a block of requests takes. */
enum { PIECES = 512 };

struct holdings {
    int64_t whole_bytes, figure_bytes; /* the first is of blocks that have not been thinned */
    int64_t oldest_whole, oldest_thinned, thinned_end_ms;
    int64_t detail_bytes; /* of the slices that others sum */
    int detail_level;     /* the one of those to give way */
    int oldest_level;     /* of the oldest outermost slice */
    int64_t oldest_slice, slice_end_ms;
};

static void survey_requests(struct sql *sql, struct holdings *held) {
    held->whole_bytes = SQL_RUN(sql, "SELECT total(bytes) FROM request_blocks WHERE NOT thinned");
    held->oldest_whole = SQL_RUN(sql, "SELECT min(block) FROM request_blocks WHERE NOT thinned");
    held->oldest_thinned = SQL_RUN(sql, "SELECT min(block) FROM request_blocks WHERE thinned");
    held->thinned_end_ms = SQL_RUN(sql, "SELECT max(latest_end_unix_ns) / 1000000 FROM request_blocks WHERE block = ?",
                                   sql_integer(held->oldest_thinned));
}

/* The finest slices go first, down to `least_bytes` of each level. After that, the level with most. */
static void survey_figures(struct sql *sql, int64_t least_bytes, struct holdings *held) {
    int64_t level_bytes = 0;
    held->figure_bytes = SQL_RUN(sql, "SELECT total(bytes) FROM slices");
    for (int level = 0; level < PERIOD_COUNT; level++) {
        struct sql_value period = sql_integer(PERIODS[level]);
        struct sql_value summed = sql_integer(figure_table_last_summed(sql, level));
        int64_t bytes = SQL_RUN(sql, "SELECT total(bytes) FROM slices WHERE period = ? AND slice < ?", period, summed);
        int64_t oldest = SQL_RUN(sql, "SELECT min(slice) FROM slices WHERE period = ? AND slice > ?", period, summed);
        held->detail_bytes += bytes;
        if (bytes > level_bytes && level_bytes <= least_bytes) {
            held->detail_level = level;
            level_bytes = bytes;
        }
        if (oldest) {
            held->oldest_level = level;
            held->oldest_slice = oldest;
        }
    }
    held->slice_end_ms = SQL_RUN(sql, "SELECT end_unix_ms FROM slices WHERE period = ? AND slice = ?",
                                 sql_integer(PERIODS[held->oldest_level]), sql_integer(held->oldest_slice));
}

/* No total or quantile is lost by this. A slice loses all of its children or none. */
static enum evicted remove_detail(struct sql *sql, int level, int64_t enough_bytes) {
    int64_t last_summed = figure_table_last_summed(sql, level);
    int64_t last = 0;
    sqlite3_stmt *row = SQL_QUERY(sql, "SELECT slice, bytes FROM slices WHERE period = ? AND slice < ? ORDER BY slice",
                                  sql_integer(PERIODS[level]), sql_integer(last_summed));
    while (enough_bytes > 0 && sql_next(sql, row)) {
        last = sqlite3_column_int64(row, 0);
        enough_bytes -= sqlite3_column_int64(row, 1);
    }
    sqlite3_reset(row);
    int64_t parent = SQL_RUN(sql, "SELECT min(slice) FROM slices WHERE period = ? AND slice > ?",
                             sql_integer(PERIODS[level + 1]), sql_integer(last));
    figure_table_remove(sql, level, parent ? parent : last);
    return EVICTED_DETAIL;
}

static enum evicted remove_oldest_figures(struct sql *sql, const struct holdings *held) {
    figure_table_remove(sql, held->oldest_level, held->oldest_slice);
    return EVICTED_FOR_GOOD;
}

static enum evicted thin(struct sql *sql, const struct holdings *held) {
    request_table_thin(sql, held->oldest_whole);
    return EVICTED_DETAIL;
}

static enum evicted remove_oldest_requests(struct sql *sql, const struct holdings *held) {
    request_table_remove(sql, held->oldest_thinned);
    return EVICTED_FOR_GOOD;
}

enum evicted eviction_step(struct sql *sql, const struct room *room, int64_t now_ms) {
    /* After the size has been lowered, these two can be far over their new limits. */
    if (request_table_seal(sql, room->block_requests))
        return EVICTED_DETAIL;
    if (incident_table_trim(sql, room->most_incidents))
        return EVICTED_FOR_GOOD;
    int64_t budget_bytes = room->table_bytes;
    struct holdings held = {0};
    survey_requests(sql, &held);
    survey_figures(sql, budget_bytes / 32, &held);

    /* Figures get a quarter, and up to half for the sake of the last week. */
    if (held.figure_bytes > budget_bytes / 4) {
        bool is_old = now_ms - held.slice_end_ms > WEEK_MS;
        if (held.detail_bytes > (is_old ? held.figure_bytes / 4 : 0))
            return remove_detail(sql, held.detail_level, budget_bytes / PIECES + 1);
        if (is_old || held.figure_bytes > budget_bytes / 2)
            return remove_oldest_figures(sql, &held);
    }
    /* Ordinary requests keep three quarters against what is over a week old, and an eighth against the rest. */
    bool is_old = now_ms - held.thinned_end_ms > WEEK_MS;
    int64_t kept_bytes = is_old ? budget_bytes / 4 * 3 : budget_bytes / 8;
    if (held.oldest_whole && (held.whole_bytes > kept_bytes || !held.oldest_thinned))
        return thin(sql, &held);
    if (held.oldest_thinned)
        return remove_oldest_requests(sql, &held);
    if (held.detail_bytes)
        return remove_detail(sql, held.detail_level, budget_bytes / PIECES + 1);
    return held.oldest_slice ? remove_oldest_figures(sql, &held) : EVICTED_NOTHING;
}
