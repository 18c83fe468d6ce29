/* Putting parcels in the database, within its room. It waits for the disk, so it needs a thread of its own. */
#pragma once

#include "format/history_status.h"
#include "history/database.h"
#include "history/parcel.h"
#include "history/room.h"

/* What others need to know of the file. */
struct archive_facts {
    struct history_extent extent;
    struct room room;
    int64_t bytes;
    int64_t number_offset; /* what makes a parcel's numbers the table's */
    /* As it was opened. */
    int64_t last_serial, latest_end_ns;
    bool was_opened;
};

struct archive {
    struct database *database;
    int64_t limit_bytes;
    struct room room;
    struct archive_facts facts;
    int64_t log_bytes;    /* as of the last commit */
    int64_t last_written; /* the highest of the parcels' numbers */
    int64_t kept_table_bytes;
    unsigned evictions_since_tidied;
    bool has_read_file, is_over_room;
};

/* Whether it has more to do, even with nothing to write. */
static inline bool archive_has_work(const struct archive *archive) {
    return archive->is_over_room || !archive->database->sql.db;
}

/* Opens the database if need be, makes room, and writes the first few of a list of parcels, which may be empty.
 * Sets `*written` to how many, even if there is a fault afterwards. The time is the wall clock's. */
struct fault archive_write(struct archive *archive, const struct parcel *parcels, int64_t now_ms, size_t *written);
