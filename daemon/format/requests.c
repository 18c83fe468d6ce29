#include "format/requests.h"

#include "format/remembered.h"

enum { WRITTEN_AT_ONCE = 8 };

struct listing {
    struct body body;
    struct request_search search;
    json_t *remembered;
    bool is_complete, is_writing;
    size_t written;
};

static void write_head(struct listing *listing, struct buffer *out) {
    const struct request_findings *findings = &listing->search.findings;
    buffer_printf(out, "{\n  \"matched\": %llu,\n  \"complete\": %s,\n  \"remembered\": ",
                  (unsigned long long)findings->matched, listing->is_complete ? "true" : "false");
    json_append(out, json_incref(listing->remembered), 1);
    buffer_add_text(out, ",\n  \"summary\": ");
    json_append(out, listing->search.query->with_summary ? request_summary_json(&findings->summary) : json_null(), 1);
    buffer_add_text(out, ",\n  \"requests\": [");
}

static bool write_some(struct listing *listing, struct buffer *out) {
    const struct top *best = &listing->search.findings.best;
    for (int count = 0; count < WRITTEN_AT_ONCE; count++) {
        if (listing->written == top_count(best)) {
            buffer_add_text(out, listing->written ? "\n  ]\n}\n" : "]\n}\n");
            return false;
        }
        buffer_add_text(out, listing->written ? ",\n    " : "\n    ");
        json_append(out, json_from_request(top_items(best)[listing->written].item), 2);
        listing->written++;
    }
    return true;
}

static bool next(struct body *body, struct buffer *out) {
    struct listing *listing = (struct listing *)body;
    if (listing->is_writing)
        return write_some(listing, out);
    if (request_search_step(&listing->search))
        return true;
    listing->is_writing = true;
    top_sort(&listing->search.findings.best);
    write_head(listing, out);
    return true;
}

static void destroy(struct body *body) {
    struct listing *listing = (struct listing *)body;
    request_search_free(&listing->search);
    json_decref(listing->remembered);
    free(listing);
}

static struct listing *new_listing(const struct view *view, bool with_history, const char *problem) {
    struct listing *listing = alloc_zeroed(sizeof *listing);
    listing->body = (struct body){next, destroy};
    listing->remembered = remembered_json(view, with_history, problem);
    listing->is_complete = !problem;
    return listing;
}

struct body *requests_body(const struct view *view, const struct request_query *query, const char *problem) {
    struct listing *listing = new_listing(view, query->with_history && !problem, problem);
    request_search_begin(&listing->search, view, query);
    return &listing->body;
}

struct body *requests_found_body(const struct view *view, const struct request_query *query,
                                 struct request_findings *findings, const char *problem) {
    struct listing *listing = new_listing(view, true, problem);
    listing->search = (struct request_search){.query = query, .findings = *findings};
    *findings = (struct request_findings){0};
    return &listing->body;
}
