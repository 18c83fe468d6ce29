/* What a search for requests has found so far, in memory and then in the history. */
#pragma once

#include "explain/top.h"
#include "format/request_query.h"
#include "format/request_summary.h"

/* All zeros is an empty one. */
struct request_findings {
    uint64_t matched;
    struct top best; /* copies of rows, in the query's order */
    struct request_summary summary;
};

/* Takes a request that matches. */
void request_findings_add(struct request_findings *findings, const struct request_query *query,
                          const struct request_row *row);

/* The same for one that has been counted already, where no summary is wanted. */
void request_findings_rank(struct request_findings *findings, const struct request_query *query,
                           const struct request_row *row);

void request_findings_free(struct request_findings *findings);
