/* The answer of /requests. */
#pragma once

#include "format/request_search.h"

/* From memory alone. If the history should have been read too, `problem` says why it was not; else it is NULL.
 * The query must outlast the body. */
struct body *requests_body(const struct view *view, const struct request_query *query, const char *problem);

/* The same for a search that has been made, whose findings it takes over. `problem` says why they may lack some. */
struct body *requests_found_body(const struct view *view, const struct request_query *query,
                                 struct request_findings *findings, const char *problem);
