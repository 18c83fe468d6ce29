/* The flight recorder's memory, as Chrome trace JSON. */
#pragma once

#include "format/view.h"

/* What is open, and what ended in the last `span_ns`. Ids are requests' names and their trace ids. */
struct body *trace_body(const struct view *view, uint64_t span_ns, bool with_ids);

/* As much as fits in `max_bytes`, the newest first. `note` is a JSON object that says why. */
struct body *trace_dump_body(const struct view *view, uint64_t max_bytes, const char *note);
