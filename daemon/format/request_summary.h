/* What held up a set of requests: each cause, with the time that it cost and who was to blame. */
#pragma once

#include "format/request_json.h"

/* All zeros is an empty one. */
struct request_summary {
    struct part_sums sums;
    double short_of_ns[SHORTAGE_COUNT];
    struct cause_summary {
        uint64_t request_count;      /* whose cause it is */
        struct request_row *example; /* the one of those that it cost most */
        struct culprit_summary *culprits;
    } causes[PART_COUNT];
};

void request_summary_add(struct request_summary *summary, const struct request_row *request);
json_t *request_summary_json(const struct request_summary *summary);
void request_summary_free(struct request_summary *summary);
