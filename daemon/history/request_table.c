#include "history/request_table.h"

#include "base/labels.h"
#include "history/schema.h"
#include "history/stored_names.h"

/* What is slow for a model is judged by this many blocks on either side, so that an incident is not the norm. */
enum { NEIGHBOURING_BLOCKS = 50 };
/* A block with fewer of a model's requests says little of its 99th percentile. Then the next blocks' are pooled. */
enum { ENOUGH_TO_JUDGE = 100, POOLED_BLOCKS = 32 };

#define END "(begin_unix_ns + duration_ns)"
#define FIRST_TOKEN_WAIT "coalesce(time_to_first_token_ns, duration_ns)"
#define HIGHEST_REFERENCE "max(reference, coalesce(culprit_reference, 0), coalesce(earlier_reference, 0))"
/* A row on disk with its keys, near enough for sharing out the room. */
#define BYTES "(125 + coalesce(length(id) + 12, 0) + coalesce(length(trace_id) + 12, 0) + coalesce(length(culprit), 0))"

static struct sql_value if_known(int64_t value) {
    return sql_integer_if(value != ROW_UNKNOWN, value);
}

static struct sql_value unless_zero(uint64_t value) {
    return sql_integer_if(value != 0, (int64_t)value);
}

static void insert(struct sql *sql, int64_t number, int64_t model, const struct request_row *row) {
    sqlite3_stmt *statement = SQL_QUERY(
        sql,
        "INSERT INTO requests (" REQUEST_COLUMNS ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
        "?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        sql_integer(number), sql_integer(model), sql_text(row->id), sql_text(row->trace_id),
        sql_text(request_ending_name(row->ending)), sql_text(part_name(row->cause)), sql_text(row->culprit),
        sql_integer((int64_t)row->serial), unless_zero(row->earlier_serial), unless_zero(row->culprit_serial),
        sql_integer(row->begin_unix_ns), sql_integer(row->duration_ns), if_known(row->scheduled_ns),
        if_known(row->first_token_ns), if_known(row->longest_gap_ns), if_known(row->prompt_tokens),
        if_known(row->cached_tokens), if_known(row->output_tokens),
        sql_integer_if(row->culprit_serial != 0, row->culprit_tokens), sql_integer(row->preemptions),
        sql_text(request_row_shortage(row)), sql_text(part_name(row->behind)), sql_integer(row->is_proxied),
        sql_integer(row->has_estimates));
    int first_part = sqlite3_bind_parameter_count(statement) - PART_COUNT + 1;
    for (enum part part = 0; statement && part < PART_COUNT; part++)
        sql_check(sql, sqlite3_bind_int64(statement, first_part + (int)part, (int64_t)row->ns[part]));
    sql_run(sql, statement);
}

static void remove_one(struct sql *sql, int64_t number, uint64_t serial) {
    int64_t model = SQL_RUN(sql, "SELECT model FROM requests WHERE number = ? AND reference = ?", sql_integer(number),
                            sql_integer((int64_t)serial));
    if (!model)
        return;
    SQL_RUN(sql, "DELETE FROM requests WHERE number = ?", sql_integer(number));
    SQL_RUN(sql,
            "UPDATE request_blocks SET count = count - 1, bytes = bytes - bytes / max(count, 1) "
            "WHERE block = (SELECT max(block) FROM request_blocks WHERE block <= ?1) AND last >= ?1 AND model = ?2",
            sql_integer(number), sql_integer(model));
}

static bool have_one_model(const struct request_row *a, const struct request_row *b) {
    size_t size = labels_size(a->labels);
    return size == labels_size(b->labels) && memcmp(a->labels, b->labels, size) == 0;
}

void request_table_write(struct sql *sql, const struct parcel *parcel, int64_t offset) {
    const struct request_row *previous = NULL;
    int64_t model = 0;
    ARRAY_EACH(struct request_change, change, parcel->requests) {
        if (!change->row) {
            remove_one(sql, (int64_t)change->number + offset, change->serial);
            continue;
        }
        if (!previous || !have_one_model(previous, change->row))
            model = stored_model_id(sql, change->row->labels, change->row->is_proxied);
        previous = change->row;
        insert(sql, (int64_t)change->number + offset, model, change->row);
    }
}

int64_t request_table_last_sealed(struct sql *sql) {
    return SQL_RUN(sql, "SELECT last FROM request_blocks ORDER BY block DESC LIMIT 1");
}

int64_t request_table_last_number(struct sql *sql) {
    return SQL_RUN(sql, "SELECT max(?, coalesce(max(number), 0)) FROM requests",
                   sql_integer(request_table_last_sealed(sql)));
}

int64_t request_table_last_serial(struct sql *sql) {
    return SQL_RUN(sql,
                   "SELECT max(x) FROM (SELECT highest_reference AS x FROM request_blocks "
                   "UNION ALL SELECT " HIGHEST_REFERENCE " FROM requests WHERE number > ?)",
                   sql_integer(request_table_last_sealed(sql)));
}

int64_t request_table_latest_end_ns(struct sql *sql) {
    return SQL_RUN(sql,
                   "SELECT max(x) FROM (SELECT latest_end_unix_ns AS x FROM request_blocks "
                   "UNION ALL SELECT " END " FROM requests WHERE number > ?)",
                   sql_integer(request_table_last_sealed(sql)));
}

/* Sorted, so that they are appended to their table. */
static void add_keys(struct sql *sql, struct sql_value block, struct sql_value last) {
    SQL_RUN(sql,
            "INSERT INTO request_keys SELECT ?1, key FROM ("
            "SELECT key_of(id) AS key FROM requests WHERE number BETWEEN ?1 AND ?2 UNION "
            "SELECT key_of(trace_id) FROM requests WHERE number BETWEEN ?1 AND ?2) WHERE key NOT NULL ORDER BY key",
            block, last);
}

bool request_table_seal(struct sql *sql, int64_t block_requests) {
    int64_t first =
        SQL_RUN(sql, "SELECT min(number) FROM requests WHERE number > ?", sql_integer(request_table_last_sealed(sql)));
    if (!first || SQL_RUN(sql, "SELECT max(number) FROM requests") - first < block_requests - 1)
        return false;
    struct sql_value block = sql_integer(first);
    struct sql_value last = sql_integer(first + block_requests - 1);
    SQL_RUN(sql,
            "INSERT INTO request_blocks SELECT ?1, model, ?2, 0, count(*), sum(" BYTES "), min(begin_unix_ns), "
            "min(" END "), max(" END "), max(duration_ns), max(" FIRST_TOKEN_WAIT "), slow_above(duration_ns), "
            "slow_above(" FIRST_TOKEN_WAIT "), min(min(reference, coalesce(earlier_reference, reference))), "
            "max(" HIGHEST_REFERENCE ") FROM requests WHERE number BETWEEN ?1 AND ?2 GROUP BY model",
            block, last);
    add_keys(sql, block, last);
    return !sql->failure;
}

static int64_t last_of(struct sql *sql, int64_t block) {
    return SQL_RUN(sql, "SELECT last FROM request_blocks WHERE block = ? LIMIT 1", sql_integer(block));
}

/* From now on, not every request since this block began is there. */
static void note_gap(struct sql *sql, struct sql_value block) {
    SQL_RUN(sql,
            "INSERT OR REPLACE INTO facts SELECT 'all_requests_since_unix_ms', max(latest_end_unix_ns) / 1000000 + 1 "
            "FROM request_blocks WHERE block = ? AND NOT thinned GROUP BY block",
            block);
}

/* `limits` gives a model and its two. A grouping is finished before its first row comes, so the table may change. */
static void set_limits(struct sql *sql, sqlite3_stmt *limits, int64_t block) {
    while (sql_next(sql, limits))
        SQL_RUN(sql,
                "UPDATE request_blocks SET slow_ns = ?, slow_first_token_ns = ? "
                "WHERE block = ? AND model = ?",
                sql_integer(sqlite3_column_int64(limits, 1)), sql_integer(sqlite3_column_int64(limits, 2)),
                sql_integer(block), sql_integer(sqlite3_column_int64(limits, 0)));
}

static void agree_on_what_is_slow(struct sql *sql, int64_t block, int64_t last) {
    int64_t size = last - block + 1;
    int64_t few = SQL_RUN(sql, "SELECT total(count) FROM request_blocks WHERE block = ? AND count < ?",
                          sql_integer(block), sql_integer(ENOUGH_TO_JUDGE));
    sqlite3_stmt *usual = SQL_QUERY(sql,
                                    "SELECT model, median(slow_ns), median(slow_first_token_ns) FROM request_blocks "
                                    "WHERE block BETWEEN ?1 - ?2 AND ?1 + ?2 GROUP BY model",
                                    sql_integer(block), sql_integer(size * NEIGHBOURING_BLOCKS));
    set_limits(sql, usual, block);
    /* Where such models have little of the block, keeping too many of theirs costs less than reading. */
    if (few <= size / 50)
        return;
    sqlite3_stmt *pooled =
        SQL_QUERY(sql,
                  "SELECT model, slow_above(duration_ns), slow_above(" FIRST_TOKEN_WAIT ") FROM requests "
                  "WHERE number BETWEEN ?1 AND ?1 + ?2 AND model IN "
                  "(SELECT model FROM request_blocks WHERE block = ?1 AND count < ?3) GROUP BY model",
                  sql_integer(block), sql_integer(size * POOLED_BLOCKS), sql_integer(ENOUGH_TO_JUDGE));
    set_limits(sql, pooled, block);
}

static void recount(struct sql *sql, struct sql_value block, struct sql_value last) {
    SQL_RUN(sql, "UPDATE request_blocks SET thinned = 1, count = 0 WHERE block = ?", block);
    for (sqlite3_stmt *row = SQL_QUERY(sql,
                                       "SELECT model, count(*), sum(" BYTES "), min(" END ") FROM requests "
                                       "WHERE number BETWEEN ? AND ? GROUP BY model",
                                       block, last);
         sql_next(sql, row);)
        SQL_RUN(
            sql,
            "UPDATE request_blocks SET count = ?, bytes = ?, earliest_end_unix_ns = ? WHERE block = ? AND model = ?",
            sql_integer(sqlite3_column_int64(row, 1)), sql_integer(sqlite3_column_int64(row, 2)),
            sql_integer(sqlite3_column_int64(row, 3)), block, sql_integer(sqlite3_column_int64(row, 0)));
    SQL_RUN(sql, "DELETE FROM request_blocks WHERE block = ? AND count = 0", block);
}

void request_table_thin(struct sql *sql, int64_t first) {
    struct sql_value block = sql_integer(first);
    struct sql_value last = sql_integer(last_of(sql, first));
    note_gap(sql, block);
    agree_on_what_is_slow(sql, first, last.integer);
    SQL_RUN(sql,
            "DELETE FROM requests WHERE number BETWEEN ?1 AND ?2 AND outcome NOT IN ('timeout', 'error', 'abandoned') "
            "AND (SELECT duration_ns <= slow_ns AND " FIRST_TOKEN_WAIT " <= slow_first_token_ns FROM request_blocks "
            "WHERE block = ?1 AND model = requests.model)",
            block, last);
    SQL_RUN(sql, "DELETE FROM request_keys WHERE block = ?", block);
    add_keys(sql, block, last);
    recount(sql, block, last);
}

void request_table_remove(struct sql *sql, int64_t first) {
    struct sql_value block = sql_integer(first);
    note_gap(sql, block);
    SQL_RUN(sql, "DELETE FROM requests WHERE number <= ?", sql_integer(last_of(sql, first)));
    SQL_RUN(sql, "DELETE FROM request_keys WHERE block <= ?", block);
    SQL_RUN(sql, "DELETE FROM request_blocks WHERE block <= ?", block);
}
