#include "history/functions.h"

#include "base/least.h"
#include "base/sorted.h"

enum { SLOW_TIMES_MEDIAN = 5 };

int64_t request_key(const char *text) {
    uint32_t hash = 2166136261U;
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * 16777619U;
    /* Signed, so that SQLite stores it in four bytes. */
    return (int32_t)hash;
}

struct packed_buckets stored_buckets(const void *bytes, int size) {
    struct packed_buckets packed = {(uint8_t *)bytes, (uint32_t)size, 0};
    return bytes && packed_is_sound(&packed) ? packed : (struct packed_buckets){0};
}

static void key_of(sqlite3_context *context, int count, sqlite3_value **values) {
    (void)count;
    const char *text = (const char *)sqlite3_value_text(values[0]);
    if (text)
        sqlite3_result_int64(context, request_key(text));
}

static void merge_values(struct packed_buckets *sum, int count, sqlite3_value **values) {
    for (int i = 0; i < count; i++) {
        const void *bytes = sqlite3_value_blob(values[i]);
        struct packed_buckets more = stored_buckets(bytes, sqlite3_value_bytes(values[i]));
        packed_merge(sum, &more);
    }
}

static void give_buckets(sqlite3_context *context, const struct packed_buckets *sum) {
    if (sum && sum->size)
        sqlite3_result_blob(context, sum->bytes, (int)sum->size, free);
}

static void add_buckets(sqlite3_context *context, int count, sqlite3_value **values) {
    struct packed_buckets sum = {0};
    merge_values(&sum, count, values);
    give_buckets(context, &sum);
}

static void sum_buckets_step(sqlite3_context *context, int count, sqlite3_value **values) {
    merge_values(must(sqlite3_aggregate_context(context, sizeof(struct packed_buckets))), count, values);
}

static void sum_buckets(sqlite3_context *context) {
    give_buckets(context, sqlite3_aggregate_context(context, 0));
}

static void collect(sqlite3_context *context, int count, sqlite3_value **values) {
    (void)count;
    struct buffer *numbers = must(sqlite3_aggregate_context(context, sizeof *numbers));
    *ARRAY_APPEND(uint64_t, *numbers) = (uint64_t)sqlite3_value_int64(values[0]);
}

static uint64_t percentile(const struct buffer *sorted, size_t percent) {
    return ARRAY_ITEMS(uint64_t, *sorted)[(ARRAY_COUNT(uint64_t, *sorted) * percent + 99) / 100 - 1];
}

/* The 99th percentile, or so many times the median if that is less. */
static void give_limit(sqlite3_context *context, uint64_t times_median) {
    struct buffer *numbers = sqlite3_aggregate_context(context, 0);
    if (!numbers)
        return;
    sorted_arrange(numbers);
    sqlite3_result_int64(context, (int64_t)least(percentile(numbers, 99), times_median * percentile(numbers, 50)));
    buffer_free(numbers);
}

static void median(sqlite3_context *context) {
    give_limit(context, 1);
}

static void slow_above(sqlite3_context *context) {
    give_limit(context, SLOW_TIMES_MEDIAN);
}

void functions_add(struct sql *sql) {
    static const struct {
        const char *name;
        int argument_count;
        void (*call)(sqlite3_context *context, int count, sqlite3_value **values);
        void (*step)(sqlite3_context *context, int count, sqlite3_value **values);
        void (*finish)(sqlite3_context *context);
    } FUNCTIONS[] = {{"key_of", 1, key_of, NULL, NULL},
                     {"add_buckets", 2, add_buckets, NULL, NULL},
                     {"sum_buckets", 1, NULL, sum_buckets_step, sum_buckets},
                     {"median", 1, NULL, collect, median},
                     {"slow_above", 1, NULL, collect, slow_above}};
    for (size_t i = 0; i < COUNT_OF(FUNCTIONS) && !sql->failure; i++)
        sql_check(sql, sqlite3_create_function(sql->db, FUNCTIONS[i].name, FUNCTIONS[i].argument_count,
                                               SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL, FUNCTIONS[i].call,
                                               FUNCTIONS[i].step, FUNCTIONS[i].finish));
}
