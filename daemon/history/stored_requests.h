/* Finding requests in the history. */
#pragma once

#include "format/request_findings.h"
#include "history/lookup.h"

struct stored_search {
    struct request_query query;
    struct request_findings findings; /* it goes on from what memory had */
    /* By the numbers of their changes: those that memory had, and the last that had been made by then. */
    struct buffer found_numbers;
    uint64_t last_number;
};

void stored_requests_search(struct lookup *lookup, struct stored_search *search);
