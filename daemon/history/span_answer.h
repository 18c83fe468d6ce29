/* The answer of /history. */
#pragma once

#include "format/history_status.h"
#include "history/span.h"

/* Appends the keys that come from the database. Returns whether it has left out models or series at a limit. */
bool span_answer_write(struct lookup *lookup, const struct span_query *query, struct buffer *out);

/* Appends what comes before those. `problem` may be NULL. */
void span_answer_write_head(const struct history_extent *extent, bool is_complete, const char *problem,
                            struct buffer *out);
