/* The answer of /requests. */
#pragma once

#include "format/request_search.h"

/* The query must outlast the body. */
struct body *requests_body(const struct view *view, const struct request_query *query);

/* Appends a sentence or two on how far back requests are remembered. */
void requests_describe_memory(const struct view *view, struct buffer *out);
