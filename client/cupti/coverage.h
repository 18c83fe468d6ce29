/* Which traced time the records vouch for. Kernel seconds are divided by the sampled time, so time in
 * which launches gave no usable record must not count: it would show a busy GPU as idle. */
#pragma once

#include "totals.h"

/* All zeros is the start. */
struct coverage {
    bool awaits_record;  /* there was a launch in this window, and no timed record since */
    uint64_t held_ns;    /* of this window */
    uint64_t doubted_ns; /* of the silent windows before it */
    unsigned silent_windows;
    uint64_t silent_since_ns;
    uint64_t untimed_in_a_row;
    uint64_t unusable; /* records that were lost or had no times, since the last timed one */
};

void coverage_add_time(struct coverage *coverage, uint64_t traced_ns);

/* Returns the time that can now be counted as sampled. */
uint64_t coverage_add_records(struct coverage *coverage, bool saw_launches, struct record_counts counts);

/* Call it before each window but the first. */
void coverage_next_window(struct coverage *coverage, uint64_t now_ns);

/* NULL, or why tracing is not worth going on with. */
const char *coverage_problem(const struct coverage *coverage, uint64_t now_ns);
