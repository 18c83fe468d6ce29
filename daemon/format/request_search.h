/* Finding requests, among those that have ended and those that are open. */
#pragma once

#include "explain/explained.h"
#include "explain/top.h"
#include "format/filter.h"
#include "format/view.h"

enum request_order { ORDER_LATEST, ORDER_SLOWEST, ORDER_SLOWEST_FIRST_TOKEN, ORDER_COUNT };

enum { MOST_REQUESTS_LISTED = 20000 };

/* A request must meet every condition. */
struct request_query {
    char *id;     /* a request's, a trace's, or a reference such as @12; NULL for any */
    char *search; /* part of a request's or a trace's id; NULL for any */
    struct filter models;
    double from_seconds, to_seconds; /* Unix times: some of its life must lie between them */
    unsigned causes, endings;        /* a bit for each; 0 for any, though one that is open is then found by id alone */
    enum request_order order;
    uint64_t limit;
    bool only_unnamed; /* of models that have no name, which no filter can pick */
    bool with_summary;
};

void request_query_free(struct request_query *query);

/* It holds what it finds, so that the daemon may go on meanwhile. */
struct request_search {
    const struct request_query *query;
    char *name;         /* the id, as a request with it would be named */
    char *search_name;  /* and the same for the part of one */
    uint64_t serial;    /* if it is a reference; else 0 */
    uint64_t now_ns;    /* when it began */
    double now_seconds; /* the same, as a Unix time */
    struct buffer candidates;
    struct buffer joined; /* the serials of sent legs that are part of another candidate */
    size_t taken;
    uint64_t matched;
    struct top best; /* in order, once it has finished */
};

/* The query must outlast the search. */
void request_search_begin(struct request_search *search, const struct view *view, const struct request_query *query);

/* Does a little, and shows each match to `visit`, unless that is NULL. Returns whether there is more to do. */
bool request_search_step(struct request_search *search, void (*visit)(void *context, struct explained *request),
                         void *context);

void request_search_free(struct request_search *search);

static inline double request_search_unix_seconds(const struct request_search *search, uint64_t time_ns) {
    return search->now_seconds + (double)(int64_t)(time_ns - search->now_ns) / 1e9;
}

/* The latest request with that id, for the caller to drop; or NULL. */
struct explained *request_search_for_id(const struct view *view, const char *id);
