/* The flight recorder's memory, as Chrome trace JSON. */
#pragma once

#include "explain/explained.h"
#include "format/view.h"

/* What is open, and what ended in the last `span_ns`. Ids are requests' names and their trace ids. */
struct body *trace_body(const struct view *view, uint64_t span_ns, bool with_ids);

/* All that happened in a request's time. A brief one has only the request, and its engine's steps and pauses.
 * It takes over a reference. */
struct body *trace_request_body(const struct view *view, struct explained *request, bool is_brief);

/* As much as fits in `max_bytes`, the newest first. `note` is a JSON object that says why. */
struct body *trace_dump_body(const struct view *view, uint64_t max_bytes, const char *note);
