#include "format/requests.h"

#include "engine/explainer.h"
#include "explain/finished.h"
#include "format/request_summary.h"

enum { WRITTEN_AT_ONCE = 8 };

struct listing {
    struct body body;
    struct request_search search;
    struct request_summary summary;
    json_t *remembered;
    bool is_writing;
    size_t written;
};

struct memory {
    uint64_t count;
    uint64_t oldest_ns;    /* the earliest end */
    uint64_t all_since_ns; /* every request that has ended since is kept */
};

static void add_to_memory(void *context, struct explained *request) {
    struct memory *memory = context;
    uint64_t end_ns = request->milestones.end_ns;
    memory->oldest_ns = memory->count ? time_earlier(memory->oldest_ns, end_ns) : end_ns;
    memory->count++;
}

static struct memory memory_of(const struct view *view) {
    const struct finished *finished = view->models->finished;
    struct memory memory = {0};
    finished_visit(finished, add_to_memory, &memory);
    for (const struct engine *engine = view->models->engines; engine; engine = engine->hh.next)
        for (size_t i = 0; engine->explainer && i < ARRAY_COUNT(struct closed_request, engine->explainer->closed); i++)
            add_to_memory(&memory, ARRAY_ITEMS(struct closed_request, engine->explainer->closed)[i].request);
    /* What waited in the rings for the daemon to start is kept too. */
    memory.all_since_ns = memory.count ? time_earlier(view->started_ns, memory.oldest_ns) : view->started_ns;
    if (finished->has_forgotten)
        memory.all_since_ns = finished->forgotten_until_ns;
    return memory;
}

static void add_age(struct buffer *out, uint64_t time_ns) {
    double seconds = ceil(time_between(time_ns, monotonic_ns()) / 1e9);
    if (seconds < 120)
        buffer_printf(out, "%.0f s", seconds);
    else if (seconds < 2 * 3600)
        buffer_printf(out, "%.0f minutes", seconds / 60);
    else
        buffer_printf(out, "%.0f hours", seconds / 3600);
}

static void describe(const struct view *view, const struct memory *memory, struct buffer *out) {
    if (!view->models->finished->has_forgotten) {
        buffer_add_text(out, "The daemon remembers every request since it started, ");
        add_age(out, view->started_ns);
        buffer_add_text(out, " ago.");
        return;
    }
    buffer_add_text(out, "The daemon remembers every request of the last ");
    add_age(out, memory->all_since_ns);
    if (time_is_before(memory->oldest_ns, memory->all_since_ns)) {
        buffer_add_text(out, ", and the slowest and the failed of the last ");
        add_age(out, memory->oldest_ns);
    }
    buffer_add_char(out, '.');
}

void requests_describe_memory(const struct view *view, struct buffer *out) {
    struct memory memory = memory_of(view);
    describe(view, &memory, out);
}

static json_t *remembered(const struct view *view) {
    struct memory memory = memory_of(view);
    struct buffer text = {0};
    describe(view, &memory, &text);
    json_t *object = json_object();
    json_put(object, "requests", json_integer((json_int_t)memory.count));
    json_put(object, "all_since_unix_seconds",
             json_from_double(floor(unix_seconds_at(memory.all_since_ns) * 1000) / 1000));
    json_put(object, "oldest_unix_seconds",
             json_from_unix_seconds(memory.count ? unix_seconds_at(memory.oldest_ns) : NAN));
    json_put(object, "text", json_string(buffer_text(&text)));
    buffer_free(&text);
    return object;
}

static void add_to_summary(void *summary, struct explained *request) {
    request_summary_add(summary, request);
}

static void write_head(struct listing *listing, struct buffer *out) {
    const struct request_search *search = &listing->search;
    buffer_printf(out, "{\n  \"matched\": %llu,\n  \"remembered\": ", (unsigned long long)search->matched);
    json_append(out, json_incref(listing->remembered), 1);
    buffer_add_text(out, ",\n  \"summary\": ");
    json_append(out, search->query->with_summary ? request_summary_json(&listing->summary, search) : json_null(), 1);
    buffer_add_text(out, ",\n  \"requests\": [");
}

static bool write_some(struct listing *listing, struct buffer *out) {
    const struct request_search *search = &listing->search;
    for (int count = 0; count < WRITTEN_AT_ONCE; count++) {
        if (listing->written == top_count(&search->best)) {
            buffer_add_text(out, listing->written ? "\n  ]\n}\n" : "]\n}\n");
            return false;
        }
        const struct explained *request = top_items(&search->best)[listing->written].item;
        double begin_seconds = request_search_unix_seconds(search, request->milestones.begin_ns);
        buffer_add_text(out, listing->written ? ",\n    " : "\n    ");
        json_append(out, json_from_request(request, begin_seconds), 2);
        listing->written++;
    }
    return true;
}

static bool next(struct body *body, struct buffer *out) {
    struct listing *listing = (struct listing *)body;
    if (listing->is_writing)
        return write_some(listing, out);
    bool with_summary = listing->search.query->with_summary;
    listing->is_writing =
        !request_search_step(&listing->search, with_summary ? add_to_summary : NULL, &listing->summary);
    if (listing->is_writing)
        write_head(listing, out);
    return true;
}

static void destroy(struct body *body) {
    struct listing *listing = (struct listing *)body;
    request_search_free(&listing->search);
    request_summary_free(&listing->summary);
    json_decref(listing->remembered);
    free(listing);
}

struct body *requests_body(const struct view *view, const struct request_query *query) {
    struct listing *listing = alloc_zeroed(sizeof *listing);
    listing->body = (struct body){next, destroy};
    listing->remembered = remembered(view);
    request_search_begin(&listing->search, view, query);
    return &listing->body;
}
