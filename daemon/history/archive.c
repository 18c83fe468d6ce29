#include "history/archive.h"

#include "base/clock.h"
#include "history/eviction.h"
#include "history/figure_table.h"
#include "history/incident_table.h"
#include "history/open_names.h"
#include "history/request_table.h"
#include "history/stored_names.h"

#include <math.h>

/* After --history-size has been lowered, shrinking takes long, and new requests must not wait for all of it. */
#define EVICTING_NS (250 * NS_PER_MS)
enum { PAGE_BYTES = 4096, LOG_FRAME_BYTES = PAGE_BYTES + 24, EVICTIONS_PER_TIDYING = 16 };

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static int on_commit(void *data, sqlite3 *db, const char *name, int frames) {
    (void)db;
    (void)name;
    struct archive *archive = data;
    archive->log_bytes = (int64_t)frames * LOG_FRAME_BYTES;
    return SQLITE_OK;
}

static double seconds_if_any(int64_t unix_ms) {
    return unix_ms ? (double)unix_ms / 1000 : NAN;
}

static void survey(struct archive *archive) {
    struct sql *sql = &archive->database->sql;
    struct sql_value sealed = sql_integer(request_table_last_sealed(sql));
    int64_t count = SQL_RUN(sql, "SELECT total(count) FROM request_blocks") +
                    SQL_RUN(sql, "SELECT count(*) FROM requests WHERE number > ?", sealed);
    int64_t oldest_ms =
        SQL_RUN(sql,
                "SELECT min(x) / 1000000 FROM (SELECT earliest_end_unix_ns AS x FROM request_blocks UNION ALL "
                "SELECT begin_unix_ns + duration_ns FROM requests WHERE number > ?)",
                sealed);
    int64_t all_since_ms = SQL_RUN(sql, "SELECT value FROM facts WHERE name = 'all_requests_since_unix_ms'");
    int64_t created_ms = SQL_RUN(sql, "SELECT value FROM facts WHERE name = 'created_unix_ms'");
    struct history_extent extent = {.figures_since =
                                        seconds_if_any(SQL_RUN(sql, "SELECT min(start_unix_ms) FROM slices")),
                                    .requests_since = seconds_if_any(oldest_ms),
                                    .all_requests_since = seconds_if_any(all_since_ms),
                                    .request_count = (uint64_t)count};
    if (!all_since_ms)
        extent.all_requests_since = fmin(seconds_if_any(created_ms), extent.requests_since);
    extent.all_requests_since = fmax(extent.all_requests_since, seconds_if_any(incident_table_last_loss(sql)));
    if (!sql->failure)
        archive->facts.extent = extent;
}

static void read_opened_file(struct archive *archive, int64_t now_ms) {
    struct sql *sql = &archive->database->sql;
    struct archive_facts *facts = &archive->facts;
    sqlite3_wal_hook(sql->db, on_commit, archive);
    archive->log_bytes = database_file_bytes(archive->database->log_path);
    if (archive->database->is_new)
        SQL_RUN(sql, "INSERT OR IGNORE INTO facts VALUES ('created_unix_ms', ?)", sql_integer(now_ms));
    int64_t needed = request_table_last_number(sql) - archive->last_written;
    facts->number_offset = larger(facts->number_offset, needed);
    if (!facts->was_opened) {
        facts->last_serial = request_table_last_serial(sql);
        facts->latest_end_ns = request_table_latest_end_ns(sql);
        facts->was_opened = !sql->failure;
    }
    survey(archive);
    archive->has_read_file = !sql->failure;
}

static void measure(struct archive *archive) {
    const struct database *database = archive->database;
    archive->facts.bytes = database_file_bytes(database->path) + database_file_bytes(database->log_path);
}

/* What others take of the disk is no reason to give up what is stored, or a runaway log could empty the history.
 * So the tables keep the room that they had when opened, or have since been allowed and have used. */
static bool fit_to_disk(struct archive *archive) {
    const struct database *database = archive->database;
    struct room whole = room_for(archive->limit_bytes);
    measure(archive);
    archive->room = whole;
    bool has_room = room_fit_to_disk(&archive->room, database->directory, archive->facts.bytes);
    int64_t file_bytes = database_file_bytes(database->path);
    int64_t earned_bytes = archive->facts.was_opened
                               ? smaller(file_bytes, archive->room.table_bytes)
                               : smaller(file_bytes - archive->room.slack_bytes, whole.table_bytes);
    archive->kept_table_bytes = larger(archive->kept_table_bytes, earned_bytes);
    archive->room.table_bytes = larger(archive->room.table_bytes, archive->kept_table_bytes);
    archive->facts.room = archive->room;
    return has_room;
}

static struct fault get_ready(struct archive *archive, int64_t now_ms) {
    struct database *database = archive->database;
    struct fault fault = database->sql.db ? database_check(database) : (struct fault){0};
    if (!fault.loss && !database->sql.db)
        fault = database_prepare(database);
    if (fault.loss)
        return fault;
    bool has_room = fit_to_disk(archive);
    if (!database->sql.db) {
        archive->has_read_file = false;
        fault = database_open(database, has_room);
    }
    if (fault.loss)
        return fault;
    if (!archive->has_read_file)
        read_opened_file(archive, now_ms);
    database_reserve(database, archive->room.reserve_bytes, has_room);
    return has_room ? fault : fault_of(LOSS_HISTORY_DISK_FULL, "");
}

static int64_t page_bytes(struct sql *sql) {
    return SQL_RUN(sql, "PRAGMA page_count") * PAGE_BYTES;
}

/* A reader that holds a transaction open keeps the log from starting again. It may grow into room that the tables
 * have not taken yet, and no further. */
static void begin(struct archive *archive) {
    struct sql *sql = &archive->database->sql;
    const struct room *room = &archive->room;
    int64_t unused_bytes = archive->log_bytes > room->log_bytes / 2 ? room->table_bytes - page_bytes(sql) : 0;
    bool is_log_full = archive->log_bytes > room->log_bytes / 2 + larger(unused_bytes / 2, 0);
    if (!sql->failure && is_log_full &&
        sql_check(sql, sqlite3_wal_checkpoint_v2(sql->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL)))
        archive->log_bytes = 0;
    SQL_RUN(sql, "BEGIN IMMEDIATE");
}

static void checkpoint(struct archive *archive) {
    struct sql *sql = &archive->database->sql;
    int frames = 0;
    int copied = 0;
    if (sql->failure)
        return;
    int code = sqlite3_wal_checkpoint_v2(sql->db, NULL, SQLITE_CHECKPOINT_PASSIVE, &frames, &copied);
    if (code == SQLITE_BUSY || !sql_check(sql, code) || copied < frames)
        return;
    if (database_file_bytes(archive->database->log_path) > archive->room.log_bytes)
        sqlite3_wal_checkpoint_v2(sql->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
}

static void checkpoint_if_due(struct archive *archive) {
    if (archive->log_bytes >= archive->room.checkpoint_bytes)
        checkpoint(archive);
}

/* Returns false if nothing was left to remove. */
static bool evict(struct archive *archive, int64_t now_ms) {
    struct sql *sql = &archive->database->sql;
    begin(archive);
    enum evicted evicted = eviction_step(sql, &archive->room, now_ms);
    archive->evictions_since_tidied += evicted == EVICTED_FOR_GOOD;
    if (evicted == EVICTED_NOTHING || archive->evictions_since_tidied == EVICTIONS_PER_TIDYING) {
        stored_names_remove_unused(sql);
        archive->evictions_since_tidied = 0;
    }
    SQL_RUN(sql, "COMMIT");
    checkpoint_if_due(archive);
    return evicted != EVICTED_NOTHING;
}

/* Returns whether the file became shorter. */
static bool shrink(struct archive *archive) {
    struct sql *sql = &archive->database->sql;
    int64_t before = page_bytes(sql);
    begin(archive);
    for (int64_t bytes = 0; bytes < archive->room.transaction_bytes; bytes += (int64_t)8 * PAGE_BYTES)
        SQL_RUN(sql, "PRAGMA incremental_vacuum(8)");
    SQL_RUN(sql, "COMMIT");
    checkpoint(archive); /* only that cuts the file */
    return page_bytes(sql) < before;
}

/* Returns false if the tables are too large, and nothing in them can go. */
static bool make_room(struct archive *archive, int64_t now_ms) {
    struct sql *sql = &archive->database->sql;
    const struct room *room = &archive->room;
    uint64_t until_ns = monotonic_ns() + EVICTING_NS;
    bool has_evicted = false;
    bool can_fit = true;
    do {
        int64_t file_bytes = page_bytes(sql);
        if (file_bytes - SQL_RUN(sql, "PRAGMA freelist_count") * PAGE_BYTES > room->table_bytes) {
            has_evicted = true;
            can_fit = evict(archive, now_ms);
            archive->is_over_room = can_fit;
        } else {
            archive->is_over_room = file_bytes > room->table_bytes + room->slack_bytes && shrink(archive);
        }
    } while (archive->is_over_room && !sql->failure && monotonic_ns() < until_ns);
    if (has_evicted)
        survey(archive);
    return can_fit;
}

static void note_written(struct archive *archive, const struct parcel *parcel) {
    ARRAY_EACH(struct request_change, change, parcel->requests) {
        if (change->row)
            archive->last_written = (int64_t)change->number;
        if (change->row || archive->facts.extent.request_count)
            archive->facts.extent.request_count += change->row ? 1 : -1;
    }
}

/* Returns how many it wrote. */
static size_t write_some(struct archive *archive, const struct parcel *parcels) {
    struct sql *sql = &archive->database->sql;
    const struct history_extent *extent = &archive->facts.extent;
    const struct parcel *end = parcels;
    bool needs_survey = false;
    begin(archive);
    for (size_t bytes = 0; end && bytes < (size_t)archive->room.transaction_bytes; end = end->next) {
        request_table_write(sql, end, archive->facts.number_offset);
        figure_table_write(sql, end);
        open_names_write(sql, end);
        needs_survey |= incident_table_write(sql, end);
        if (end->incidents.size)
            incident_table_trim(sql, archive->room.most_incidents);
        needs_survey |=
            (end->requests.size && isnan(extent->requests_since)) || (end->models.size && isnan(extent->figures_since));
        bytes += end->bytes;
    }
    while (request_table_seal(sql, archive->room.block_requests))
        continue;
    SQL_RUN(sql, "COMMIT");
    if (sql->failure)
        return 0;
    size_t count = 0;
    for (; parcels != end; parcels = parcels->next, count++)
        note_written(archive, parcels);
    archive->database->is_new = false;
    if (needs_survey)
        survey(archive);
    checkpoint_if_due(archive);
    return count;
}

struct fault archive_write(struct archive *archive, const struct parcel *parcels, int64_t now_ms, size_t *written) {
    struct sql *sql = &archive->database->sql;
    struct fault fault = get_ready(archive, now_ms);
    *written = 0;
    archive->is_over_room = false;
    /* A lower --history-size is how one makes room on a full disk. */
    if (fault.loss == LOSS_HISTORY_DISK_FULL && sql->db) {
        struct room whole = room_for(archive->limit_bytes);
        archive->room.table_bytes = whole.table_bytes + whole.slack_bytes;
        make_room(archive, now_ms);
    }
    if (!fault.loss && !make_room(archive, now_ms))
        fault = fault_of(LOSS_HISTORY_TOO_SMALL, "");
    if (!fault.loss && parcels)
        *written = write_some(archive, parcels);
    if (sql->failure)
        fault = database_recover(archive->database);
    measure(archive);
    return fault;
}
