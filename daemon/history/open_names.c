#include "history/open_names.h"

#include <inttypes.h>

struct left_name {
    struct open_name name;
    UT_hash_handle hh;
};

/* A segment's name is never used again, and nor is a request's number within it. */
static char *key_of(const struct producer *producer, uint64_t row_id) {
    struct buffer key = {0};
    buffer_printf(&key, "%s/%" PRIu64, producer->segment_name, row_id);
    return buffer_text(&key);
}

static void free_left(struct left_name *left) {
    open_name_free(&left->name);
    free(left);
}

uint64_t open_names_load(struct open_names *names, struct sql *sql) {
    uint64_t last_serial = 0;
    for (sqlite3_stmt *row =
             SQL_QUERY(sql, "SELECT key, id, trace_id, reference FROM open_requests WHERE key NOT NULL");
         sql_next(sql, row);) {
        struct left_name *left = alloc_zeroed(sizeof *left);
        left->name = open_name_new(sql_column_text(row, 0), sql_column_text(row, 1), sql_column_text(row, 2),
                                   (uint64_t)sqlite3_column_int64(row, 3));
        HASH_ADD_STR(names->by_key, name.key, left);
        last_serial = left->name.serial > last_serial ? left->name.serial : last_serial;
    }
    return last_serial;
}

void open_names_recall(struct open_names *names, const struct producer *producer, const struct request *row) {
    if (!names->by_key)
        return;
    char *key = key_of(producer, row->id);
    struct left_name *left;
    HASH_FIND_STR(names->by_key, key, left);
    free(key);
    if (!left)
        return;
    struct identity *identity = row->identity;
    identity->serial = left->name.serial;
    identity->name = copy_text_if_any(left->name.id);
    snprintf(identity->trace_id, sizeof identity->trace_id, "%s", left->name.trace_id ? left->name.trace_id : "");
    HASH_DEL(names->by_key, left);
    free_left(left);
}

static bool is_of_live_producer(const struct models *models, const char *key) {
    for (const struct producer *producer = models->producers; producer; producer = producer->hh.next) {
        size_t length = strlen(producer->segment_name);
        if (producer->open_requests && strncmp(key, producer->segment_name, length) == 0 && key[length] == '/')
            return true;
    }
    return false;
}

static void add_rows(struct buffer *list, const struct producer *producer, size_t most) {
    for (const struct request *row = producer->requests.lists[REQUEST_OPEN];
         row && ARRAY_COUNT(struct open_name, *list) < most; row = row->next) {
        const struct identity *identity = row->identity;
        char *key = key_of(producer, row->id);
        *ARRAY_APPEND(struct open_name, *list) =
            open_name_new(key, identity->name, *identity->trace_id ? identity->trace_id : NULL, identity->serial);
        free(key);
    }
}

struct parcel *open_names_pack(struct open_names *names, const struct models *models, size_t most) {
    struct parcel *parcel = parcel_new();
    struct buffer *list = &parcel->open_names;
    parcel->has_open_names = true;
    for (const struct producer *producer = models->producers; producer; producer = producer->hh.next)
        add_rows(list, producer, most);
    /* A request that has only been decoding since the last restart has no row yet. */
    for (const struct left_name *left = names->by_key; left && ARRAY_COUNT(struct open_name, *list) < most;
         left = left->hh.next)
        if (is_of_live_producer(models, left->name.key))
            *ARRAY_APPEND(struct open_name, *list) =
                open_name_new(left->name.key, left->name.id, left->name.trace_id, left->name.serial);
    HASH_FREE_ALL(struct left_name, names->by_key, free_left);
    return parcel;
}

void open_names_write(struct sql *sql, const struct parcel *parcel) {
    if (!parcel->has_open_names)
        return;
    SQL_RUN(sql, "DELETE FROM open_requests");
    ARRAY_EACH(struct open_name, name, parcel->open_names) {
        SQL_RUN(sql, "INSERT INTO open_requests VALUES (?, ?, ?, ?)", sql_text(name->key), sql_text(name->id),
                sql_text(name->trace_id), sql_integer((int64_t)name->serial));
    }
}
