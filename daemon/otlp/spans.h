/* A request as OTLP spans: one for the whole of it, and a child for each stage. They go to its caller's tracing
 * system, so they say nothing of any other request. */
#pragma once

#include "otlp/sampling.h"

/* Gives it the ids that its spans will have. */
void spans_give_ids(struct explained *request);

size_t spans_count(const struct explained *request);

/* Appends that many Span fields. */
void spans_write(struct buffer *out, const struct explained *request, enum keep_reason reason,
                 const struct model_settings *settings);
