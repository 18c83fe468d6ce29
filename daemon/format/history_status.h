/* How the history stands, as its writer last said. */
#pragma once

#include <stdint.h>

/* Unix times, each NaN if there is nothing of its kind. */
struct history_extent {
    double figures_since, requests_since, all_requests_since;
    uint64_t request_count;
};

enum { HISTORY_PROBLEM_BYTES = 256 };

struct history_status {
    const char *path;
    uint64_t bytes, limit_bytes;
    struct history_extent extent;
    char problem[HISTORY_PROBLEM_BYTES]; /* a sentence, or empty */
};
