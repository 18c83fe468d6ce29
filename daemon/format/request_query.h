/* Which requests are asked for. */
#pragma once

#include "format/filter.h"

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
    bool with_summary, with_history;
};

struct request_query request_query_copy(const struct request_query *query);
void request_query_free(struct request_query *query);

/* `name` is NULL for a model with none. */
bool request_query_wants_model(const struct request_query *query, const char *name);

static inline bool request_query_has_bit(unsigned bits, unsigned number) {
    return !bits || bits & 1U << number;
}

/* What a query's id and search stand for. */
struct request_names {
    char *name;        /* the id, as a request with it would be named */
    char *search_name; /* and the same for the part of one */
    uint64_t serial;   /* if the id is a reference; else 0 */
};

struct request_names request_names_of(const struct request_query *query);
void request_names_free(struct request_names *names);

/* Whether a request with this name and trace id, either of which may be NULL, has what the query searches for. */
bool request_names_contain(const struct request_names *names, const struct request_query *query, const char *name,
                           const char *trace_id);
