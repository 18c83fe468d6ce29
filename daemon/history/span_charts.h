/* The `charts` of /history: the headline figures at even steps, under the keys of the live charts. */
#pragma once

#include "history/span.h"

/* `sums` are those of the whole span, whose slices lie between the two times. Appends a JSON object. */
void span_charts_write(struct lookup *lookup, const struct span_query *query, const struct span_sums *sums,
                       int64_t from_ms, int64_t to_ms, struct buffer *out);
