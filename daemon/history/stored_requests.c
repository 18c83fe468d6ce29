#include "history/stored_requests.h"

#include "base/sorted.h"
#include "history/functions.h"
#include "history/request_table.h"
#include "history/schema.h"

#include <ctype.h>

/* In the order of REQUEST_COLUMNS. */
enum column {
    NUMBER,
    MODEL,
    ID,
    TRACE_ID,
    OUTCOME,
    CAUSE,
    CULPRIT,
    REFERENCE,
    EARLIER_REFERENCE,
    CULPRIT_REFERENCE,
    BEGIN,
    DURATION,
    SCHEDULED,
    FIRST_TOKEN,
    LONGEST_GAP,
    PROMPT_TOKENS,
    CACHED_TOKENS,
    OUTPUT_TOKENS,
    CULPRIT_TOKENS,
    PREEMPTIONS,
    SHORT_OF,
    BEHIND,
    PROXIED,
    ESTIMATED,
    FIRST_PART
};

/* With the wanted models' rows together. */
struct block {
    int64_t first, last;
    uint64_t count, best_key;
    bool is_all_wanted; /* so it can be counted without being read */
    bool may_have_serial;
};

struct scan {
    struct lookup *lookup;
    struct stored_search *search;
    struct request_names names;
    char *trace_id; /* the query's id in lower case, or NULL */
    int64_t from_ns, to_ns;
};

static unsigned index_of(const char *text, const char *const *names, unsigned count) {
    unsigned index = text ? 0 : count;
    while (index < count && strcmp(text, names[index]) != 0)
        index++;
    return index;
}

static unsigned ending_named(const char *text) {
    unsigned outcome = index_of(text, OUTCOME_NAMES, OUTCOME_COUNT);
    return outcome < OUTCOME_COUNT ? outcome : ENDING_SENT;
}

static bool is_model_wanted(const struct scan *scan, int64_t id) {
    const char *name = labels_find(lookup_model(scan->lookup, id)->labels, "model_name");
    return request_query_wants_model(&scan->search->query, name);
}

static const char *text_of(sqlite3_value *value) {
    return (const char *)sqlite3_value_text(value);
}

/* is_wanted(model, outcome, cause, id, trace_id), which spares SQLite reading the rest of most rows. */
static void is_wanted(sqlite3_context *context, int count, sqlite3_value **values) {
    (void)count;
    const struct scan *scan = sqlite3_user_data(context);
    const struct request_query *query = &scan->search->query;
    sqlite3_result_int(
        context, (!query->endings || request_query_has_bit(query->endings, ending_named(text_of(values[1])))) &&
                     (!query->causes ||
                      request_query_has_bit(query->causes, index_of(text_of(values[2]), PART_NAMES, PART_COUNT))) &&
                     request_names_contain(&scan->names, query, text_of(values[3]), text_of(values[4])) &&
                     is_model_wanted(scan, sqlite3_value_int64(values[0])));
}

static struct request_row read_row(struct lookup *lookup, sqlite3_stmt *row) {
    struct request_row request = {.id = sql_column_text(row, ID),
                                  .trace_id = sql_column_text(row, TRACE_ID),
                                  .culprit = sql_column_text(row, CULPRIT),
                                  .labels = lookup_model(lookup, sqlite3_column_int64(row, MODEL))->labels,
                                  .serial = (uint64_t)sqlite3_column_int64(row, REFERENCE),
                                  .earlier_serial = (uint64_t)sqlite3_column_int64(row, EARLIER_REFERENCE),
                                  .culprit_serial = (uint64_t)sqlite3_column_int64(row, CULPRIT_REFERENCE),
                                  .begin_unix_ns = sqlite3_column_int64(row, BEGIN),
                                  .duration_ns = sqlite3_column_int64(row, DURATION),
                                  .scheduled_ns = sql_column_or(row, SCHEDULED, ROW_UNKNOWN),
                                  .first_token_ns = sql_column_or(row, FIRST_TOKEN, ROW_UNKNOWN),
                                  .longest_gap_ns = sql_column_or(row, LONGEST_GAP, ROW_UNKNOWN),
                                  .prompt_tokens = sql_column_or(row, PROMPT_TOKENS, ROW_UNKNOWN),
                                  .cached_tokens = sql_column_or(row, CACHED_TOKENS, ROW_UNKNOWN),
                                  .output_tokens = sql_column_or(row, OUTPUT_TOKENS, ROW_UNKNOWN),
                                  .culprit_tokens = (uint32_t)sqlite3_column_int64(row, CULPRIT_TOKENS),
                                  .preemptions = (uint32_t)sqlite3_column_int64(row, PREEMPTIONS),
                                  .ending = (uint8_t)ending_named(sql_column_text(row, OUTCOME)),
                                  .cause = (uint8_t)index_of(sql_column_text(row, CAUSE), PART_NAMES, PART_COUNT),
                                  .short_of =
                                      (uint8_t)index_of(sql_column_text(row, SHORT_OF), SHORTAGE_NAMES, SHORTAGE_COUNT),
                                  .behind = (uint8_t)index_of(sql_column_text(row, BEHIND), PART_NAMES, PART_COUNT),
                                  .is_proxied = sqlite3_column_int(row, PROXIED),
                                  .has_estimates = sqlite3_column_int(row, ESTIMATED)};
    for (enum part part = 0; part < PART_COUNT; part++)
        request.ns[part] = (uint64_t)sqlite3_column_int64(row, FIRST_PART + (int)part);
    return request;
}

/* How many of the requests up to this number memory has given. */
static uint64_t found_through(const struct scan *scan, int64_t number) {
    int64_t own = number - scan->lookup->number_offset;
    return own > 0 ? sorted_count_below(&scan->search->found_numbers, (uint64_t)own + 1) : 0;
}

/* The key that a request must pass to be listed. */
static uint64_t key_to_beat(const struct stored_search *search) {
    const struct top *best = &search->findings.best;
    if (top_count(best) < search->query.limit)
        return 0;
    return top_count(best) ? top_items(best)->key : INT64_MAX;
}

static bool may_have_id(const struct scan *scan, const struct block *block) {
    return block->may_have_serial ||
           SQL_RUN(&scan->lookup->sql, "SELECT 1 FROM request_keys WHERE block = ? AND key IN (?, ?)",
                   sql_integer(block->first), sql_integer(request_key(scan->names.name)),
                   sql_integer(request_key(scan->trace_id)));
}

/* Named parameters are numbered as they first appear, and the values follow that order. */
static sqlite3_stmt *select_requests(const struct scan *scan, const struct block *block, uint64_t least_key) {
    const struct request_query *query = &scan->search->query;
    bool is_filtered =
        query->endings || query->causes || query->search || query->models.patterns.size || query->only_unnamed;
    return SQL_QUERY(
        &scan->lookup->sql,
        "SELECT " REQUEST_COLUMNS " FROM requests WHERE number BETWEEN :first AND :last "
        "AND begin_unix_ns + duration_ns >= :from AND begin_unix_ns <= :to "
        "AND (:least_key = 0 OR :least_key < CASE WHEN :by_end THEN begin_unix_ns + duration_ns "
        "WHEN :by_duration THEN duration_ns ELSE coalesce(time_to_first_token_ns, duration_ns) END) "
        "AND (:id ISNULL OR id = :id OR trace_id = :trace_id OR reference = :serial OR earlier_reference = :serial) "
        "AND (NOT :is_filtered OR is_wanted(model, outcome, cause, id, trace_id)) ORDER BY number DESC",
        sql_integer(block->first), sql_integer(block->last), sql_integer(scan->from_ns), sql_integer(scan->to_ns),
        sql_integer((int64_t)least_key), sql_integer(query->order == ORDER_LATEST),
        sql_integer(query->order == ORDER_SLOWEST), sql_text(scan->names.name), sql_text(scan->trace_id),
        sql_integer((int64_t)scan->names.serial), sql_integer(is_filtered));
}

static void search_block(const struct scan *scan, const struct block *block) {
    struct stored_search *search = scan->search;
    const struct request_query *query = &search->query;
    struct sql *sql = &scan->lookup->sql;
    uint64_t least_key = block->is_all_wanted ? key_to_beat(search) : 0;
    if (block->is_all_wanted) {
        uint64_t found = found_through(scan, block->last) - found_through(scan, block->first - 1);
        search->findings.matched += block->count > found ? block->count - found : 0;
    }
    if ((least_key && block->best_key <= least_key) || (query->id && !may_have_id(scan, block)))
        return;
    for (sqlite3_stmt *row = select_requests(scan, block, least_key); sql_next(sql, row);) {
        int64_t number = sqlite3_column_int64(row, NUMBER);
        if (sorted_contains(&search->found_numbers, (uint64_t)number - (uint64_t)scan->lookup->number_offset))
            continue;
        struct request_row request = read_row(scan->lookup, row);
        if (block->is_all_wanted)
            request_findings_rank(&search->findings, query, &request);
        else
            request_findings_add(&search->findings, query, &request);
    }
}

static int best_first(const void *a, const void *b) {
    const struct block *first = a;
    const struct block *second = b;
    return (first->best_key < second->best_key) - (first->best_key > second->best_key);
}

static void list_blocks(const struct scan *scan, int64_t last_number, struct buffer *blocks) {
    /* The keys are in the order of enum request_order. */
    enum { FIRST, LAST, ITS_MODEL, COUNT, IS_THINNED, IS_IN_SPAN, MAY_HAVE_SERIAL, KEYS };
    const struct request_query *query = &scan->search->query;
    struct sql *sql = &scan->lookup->sql;
    bool needs_rows = query->id || query->search || query->causes || query->endings || query->with_summary;
    struct block *block = NULL;
    sqlite3_stmt *row = SQL_QUERY(
        sql,
        "SELECT block, min(last, :last), model, count, thinned, "
        "earliest_end_unix_ns >= :from AND latest_end_unix_ns <= :to AND last <= :last, "
        ":serial BETWEEN lowest_reference AND highest_reference, "
        "latest_end_unix_ns, longest_ns, longest_first_token_ns FROM request_blocks "
        "WHERE latest_end_unix_ns >= :from AND earliest_begin_unix_ns <= :to AND block <= :last ORDER BY block",
        sql_integer(last_number), sql_integer(scan->from_ns), sql_integer(scan->to_ns),
        sql_integer((int64_t)scan->names.serial));
    while (sql_next(sql, row)) {
        if (!is_model_wanted(scan, sqlite3_column_int64(row, ITS_MODEL)))
            continue;
        if (!block || block->first != sqlite3_column_int64(row, FIRST)) {
            block = ARRAY_APPEND(struct block, *blocks);
            *block = (struct block){sqlite3_column_int64(row, FIRST), sqlite3_column_int64(row, LAST),
                                    .is_all_wanted = !needs_rows};
        }
        uint64_t key = (uint64_t)sqlite3_column_int64(row, KEYS + (int)query->order);
        block->count += (uint64_t)sqlite3_column_int64(row, COUNT);
        block->best_key = key > block->best_key ? key : block->best_key;
        block->is_all_wanted &= sqlite3_column_int(row, IS_IN_SPAN) != 0;
        /* Only its rows can say whether it still has those that memory has given. */
        if (sqlite3_column_int(row, IS_THINNED))
            block->is_all_wanted &= found_through(scan, block->last) == found_through(scan, block->first - 1);
        block->may_have_serial |= sqlite3_column_int(row, MAY_HAVE_SERIAL) != 0;
    }
}

static int64_t unix_ns(double seconds) {
    return seconds * 1e9 < 0x1p63 ? (int64_t)(seconds * 1e9) : INT64_MAX;
}

/* Each block is read in a transaction of its own, so that a long search does not hold up the writer's log. The
 * most promising come first, so that one which is cut short has the best that it could. */
void stored_requests_search(struct lookup *lookup, struct stored_search *search) {
    const struct request_query *query = &search->query;
    struct sql *sql = &lookup->sql;
    struct scan scan = {lookup,
                        search,
                        request_names_of(query),
                        copy_text_if_any(query->id),
                        unix_ns(query->from_seconds),
                        unix_ns(query->to_seconds)};
    for (char *c = scan.trace_id; c && *c; c++)
        *c = (char)tolower((unsigned char)*c);
    sorted_arrange(&search->found_numbers);
    sql_check(sql, sqlite3_create_function(sql->db, "is_wanted", 5, SQLITE_UTF8, &scan, is_wanted, NULL, NULL));

    int64_t last_number = (int64_t)search->last_number + lookup->number_offset;
    struct buffer blocks = {0};
    SQL_RUN(sql, "BEGIN");
    struct block tail = {request_table_last_sealed(sql) + 1, last_number, .best_key = UINT64_MAX,
                         .may_have_serial = true};
    list_blocks(&scan, last_number, &blocks);
    SQL_RUN(sql, "COMMIT");
    *ARRAY_APPEND(struct block, blocks) = tail;
    qsort(blocks.bytes, ARRAY_COUNT(struct block, blocks), sizeof(struct block), best_first);
    for (size_t i = 0; i < ARRAY_COUNT(struct block, blocks) && !sql->failure; i++)
        search_block(&scan, &ARRAY_ITEMS(struct block, blocks)[i]);

    buffer_free(&blocks);
    request_names_free(&scan.names);
    free(scan.trace_id);
}
