/* The span of time that explain is asked about, and what is to be said of it. */
#pragma once

#include "cli/commands.h"

#include <jansson.h>

struct span {
    bool is_given;   /* by --from or --to */
    double from, to; /* in Unix seconds; `to` is infinite if it runs up to the present */
};

/* Complains and returns false if the flags make no span. */
bool span_read(struct span *span, const struct arguments *arguments);

/* &from=...&to=... for a query. */
const char *span_query(const struct span *span);

/* "2026-03-01 03:12:00 to 03:20:00 CET" */
const char *span_text(const struct span *span);

/* Appends to `warnings` a sentence for each way in which an answer of /requests falls short of the span. */
void span_add_warnings(json_t *warnings, const struct span *span, const json_t *snapshot, const json_t *answer);

/* Styled lines on the incidents in an answer of /history. */
const char *span_incidents_page(const json_t *history);
