/* Finding requests in memory, among those that have ended and those that are open. */
#pragma once

#include "format/request_findings.h"
#include "format/view.h"

/* It holds its candidates, so that the daemon may go on meanwhile. */
struct request_search {
    const struct request_query *query;
    struct request_names names;
    uint64_t now_ns, unix_offset_ns; /* when it began */
    struct buffer candidates;
    struct buffer joined; /* the serials of sent legs that are part of another candidate */
    size_t taken;
    struct request_findings findings;
    struct buffer stored_numbers; /* the history's, for those that it need not give again */
};

/* The query must outlast the search. */
void request_search_begin(struct request_search *search, const struct view *view, const struct request_query *query);

/* Does a little. Returns whether there is more to do. */
bool request_search_step(struct request_search *search);

void request_search_free(struct request_search *search);

/* The latest request with that id, for the caller to drop; or NULL. */
struct explained *request_search_for_id(const struct view *view, const char *id);
