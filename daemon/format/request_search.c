#include "format/request_search.h"

#include "base/sorted.h"
#include "engine/explainer.h"
#include "explain/finished.h"

/* Open requests are explained at once, so that all are of one moment. */
enum { MOST_OPEN_EXPLAINED = 10000, TAKEN_AT_ONCE = 1024 };

static bool is_identity_wanted(const struct request_search *search, const struct identity *identity) {
    const struct request_query *query = search->query;
    const struct request_names *names = &search->names;
    if (query->id && !identity_has_serial(identity, names->serial) && strcasecmp(identity->trace_id, query->id) != 0 &&
        !(identity->name && strcmp(identity->name, names->name) == 0))
        return false;
    return request_names_contain(names, query, identity->name, identity->trace_id);
}

static bool is_time_wanted(const struct request_search *search, uint64_t begin_ns, uint64_t end_ns) {
    const struct request_query *query = search->query;
    return ns_to_seconds(end_ns + search->unix_offset_ns) >= query->from_seconds &&
           ns_to_seconds(begin_ns + search->unix_offset_ns) <= query->to_seconds;
}

static bool is_wanted(const struct request_search *search, const struct explained *request) {
    const struct request_query *query = search->query;
    return request_query_has_bit(query->endings, request->ending) &&
           request_query_has_bit(query->causes, request->cause) &&
           is_time_wanted(search, request->milestones.begin_ns, request->milestones.end_ns) &&
           is_identity_wanted(search, request->identity) &&
           request_query_wants_model(query, labels_find(request->model->packed, "model_name"));
}

/* Times may lie before our clock's zero. */
static uint64_t time_key(uint64_t time_ns) {
    return time_ns + INT64_MAX;
}

static uint64_t key_of_row(const struct request_search *search, const struct request *row) {
    if (search->query->order == ORDER_LATEST)
        return time_key(row->begin_ns);
    bool ends_at_first = search->query->order == ORDER_SLOWEST_FIRST_TOKEN && row->first_ns;
    return (uint64_t)time_between(row->begin_ns, ends_at_first ? row->first_ns : search->now_ns);
}

/* Takes over a reference. */
static void add_candidate(struct request_search *search, struct explained *request) {
    *ARRAY_APPEND(struct explained *, search->candidates) = request;
}

static void note_stored(struct request_search *search, const struct explained *request) {
    if (request->stored_number)
        *ARRAY_APPEND(uint64_t, search->stored_numbers) = request->stored_number;
}

static void add_finished(void *context, struct explained *request) {
    struct request_search *search = context;
    if (request->ending != ENDING_SENT || !sorted_contains(&search->joined, request->identity->serial))
        add_candidate(search, explained_keep(request));
    else if (is_wanted(search, request))
        note_stored(search, request);
}

/* For one that has not finished. The leg that sent it here is still kept apart, and must not show twice. */
static void add_unfinished(struct request_search *search, struct explained *request) {
    const uint64_t *serials = request->identity->earlier_serials;
    for (size_t i = 0; i < MOST_EARLIER_SERIALS && serials[i]; i++)
        *ARRAY_APPEND(uint64_t, search->joined) = serials[i];
    add_candidate(search, request);
}

static void add_unsettled(struct request_search *search, const struct engine *engine) {
    const struct buffer *closed = &engine->explainer->closed;
    for (size_t i = 0; i < ARRAY_COUNT(struct closed_request, *closed); i++)
        add_unfinished(search, explain_closed_request(engine, &ARRAY_ITEMS(struct closed_request, *closed)[i]));
}

struct open_row {
    const struct producer *producer;
    const struct request *row;
};

/* A name does not travel, so it may have one only in the leg that sent it here. */
static bool is_row_named(const struct request_search *search, const struct producer *producer,
                         const struct request *row) {
    if (is_identity_wanted(search, row->identity))
        return true;
    if (!row->sent_ns)
        return false;
    struct milestones milestones = milestones_of_row(producer, row, search->now_ns);
    const struct explained *earlier = finished_earlier_leg(producer->model->models->finished, &milestones);
    return earlier && is_identity_wanted(search, earlier->identity);
}

/* Its own count says how many are open, and those are the newest. */
static void list_open_rows(const struct request_search *search, const struct producer *producer, struct buffer *rows) {
    const struct request *oldest = producer->requests.lists[REQUEST_OPEN];
    const struct request *row = oldest ? oldest->prev : NULL;
    for (uint64_t left = producer->open_requests; row && left; left--) {
        if (row->begin_ns && is_time_wanted(search, row->begin_ns, search->now_ns) &&
            is_row_named(search, producer, row))
            *ARRAY_APPEND(struct open_row, *rows) = (struct open_row){producer, row};
        row = row == oldest ? NULL : row->prev;
    }
}

/* Their order needs no explanation, so only those that come first are given one. */
static void add_open(struct request_search *search, const struct models *models) {
    const struct request_query *query = search->query;
    struct buffer rows = {0};
    for (const struct producer *producer = models->producers; producer; producer = producer->hh.next)
        if (!producer->has_ended && request_query_wants_model(query, producer->model->name))
            list_open_rows(search, producer, &rows);
    bool needs_all = query->causes || query->with_summary || query->limit > MOST_OPEN_EXPLAINED;
    size_t most = needs_all ? MOST_OPEN_EXPLAINED : query->limit;
    size_t count = ARRAY_COUNT(struct open_row, rows);
    struct top first = {0};
    for (size_t i = 0; i < count; i++) {
        /* Going the way that is likely to meet the first ones first saves sifting. */
        struct open_row *open = &ARRAY_ITEMS(struct open_row, rows)[query->order == ORDER_LATEST ? i : count - 1 - i];
        uint64_t key = key_of_row(search, open->row);
        if (top_admits(&first, most, key))
            top_add(&first, most, (struct ranked){key, open});
    }
    for (size_t i = 0; i < top_count(&first); i++) {
        const struct open_row *open = top_items(&first)[i].item;
        add_unfinished(search, explain_open_request(open->producer, open->row, search->now_ns));
    }
    search->findings.matched += query->causes ? 0 : count - top_count(&first);
    buffer_free(&first.heap);
    buffer_free(&rows);
}

void request_search_begin(struct request_search *search, const struct view *view, const struct request_query *query) {
    *search = (struct request_search){
        .query = query, .names = request_names_of(query), .now_ns = monotonic_ns(), .unix_offset_ns = unix_offset_ns()};
    if (query->endings ? query->endings & 1U << ENDING_OPEN : query->id != NULL)
        add_open(search, view->models);
    if (query->endings == 1U << ENDING_OPEN)
        return;
    for (const struct engine *engine = view->models->engines; engine; engine = engine->hh.next)
        if (engine->explainer)
            add_unsettled(search, engine);
    sorted_arrange(&search->joined);
    finished_visit(view->models->finished, add_finished, search);
}

bool request_search_step(struct request_search *search) {
    size_t count = ARRAY_COUNT(struct explained *, search->candidates);
    for (int step = 0; step < TAKEN_AT_ONCE && search->taken < count; step++) {
        struct explained *request = ARRAY_ITEMS(struct explained *, search->candidates)[search->taken++];
        if (is_wanted(search, request)) {
            struct request_row row = request_row_of(request, search->unix_offset_ns);
            request_findings_add(&search->findings, search->query, &row);
            note_stored(search, request);
        }
        explained_drop(request);
    }
    return search->taken < count;
}

void request_search_free(struct request_search *search) {
    for (size_t i = search->taken; i < ARRAY_COUNT(struct explained *, search->candidates); i++)
        explained_drop(ARRAY_ITEMS(struct explained *, search->candidates)[i]);
    buffer_free(&search->candidates);
    buffer_free(&search->joined);
    buffer_free(&search->stored_numbers);
    request_findings_free(&search->findings);
    request_names_free(&search->names);
}

static uint64_t latest_sign_ns(const struct explained *request) {
    return request->ending == ENDING_OPEN ? request->milestones.begin_ns : request->milestones.end_ns;
}

struct explained *request_search_for_id(const struct view *view, const char *id) {
    struct request_query query = {.id = (char *)id, .to_seconds = INFINITY, .limit = 1};
    struct request_search search;
    struct explained *latest = NULL;
    request_search_begin(&search, view, &query);
    for (size_t i = 0; i < ARRAY_COUNT(struct explained *, search.candidates); i++) {
        struct explained *request = ARRAY_ITEMS(struct explained *, search.candidates)[i];
        if (is_wanted(&search, request) && (!latest || time_is_before(latest_sign_ns(latest), latest_sign_ns(request))))
            latest = request;
    }
    if (latest)
        explained_keep(latest);
    request_search_free(&search);
    return latest;
}
