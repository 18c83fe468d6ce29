#include "coverage.h"

/* Launches give no record for a while by chance, as when a graph is captured or a kernel is long. */
enum { SILENT_WINDOWS = 3, UNTIMED_RECORDS = 32 };
#define SILENT_NS UINT64_C(5000000000)

void coverage_add_time(struct coverage *coverage, uint64_t traced_ns) {
    coverage->held_ns += traced_ns;
}

/* Records vouch for as large a share of the time as they are of all that were due. */
static void take_timed(struct coverage *coverage, uint64_t timed) {
    double share = (double)timed / (double)(timed + coverage->unusable);
    *coverage = (struct coverage){.held_ns = (uint64_t)(share * (double)(coverage->held_ns + coverage->doubted_ns))};
}

uint64_t coverage_add_records(struct coverage *coverage, bool saw_launches, struct record_counts counts) {
    coverage->unusable += counts.untimed + counts.lost;
    if (counts.timed)
        take_timed(coverage, counts.timed);
    else if (saw_launches)
        coverage->awaits_record = true;
    coverage->untimed_in_a_row += counts.untimed_at_end;
    if (coverage->awaits_record)
        return 0;
    uint64_t vouched_ns = coverage->held_ns;
    coverage->held_ns = 0;
    return vouched_ns;
}

void coverage_next_window(struct coverage *coverage, uint64_t now_ns) {
    /* Only silent windows in a row count: a program may capture its graphs and then wait for work. */
    if (!coverage->awaits_record) {
        coverage->silent_windows = 0;
        return;
    }
    if (!coverage->silent_windows)
        coverage->silent_since_ns = now_ns;
    coverage->silent_windows++;
    coverage->doubted_ns += coverage->held_ns; /* its records may only be late */
    coverage->held_ns = 0;
    coverage->awaits_record = false;
}

const char *coverage_problem(const struct coverage *coverage, uint64_t now_ns) {
    bool is_silent = coverage->silent_windows >= SILENT_WINDOWS && now_ns - coverage->silent_since_ns >= SILENT_NS;
    if (coverage->untimed_in_a_row >= UNTIMED_RECORDS || (is_silent && coverage->untimed_in_a_row))
        return "CUPTI gives kernels no times: it may have run out of GPU memory for them, as it can before 13.3";
    if (!is_silent)
        return NULL;
    return coverage->unusable ? "CUPTI loses every record"
                              : "launches give no records: another profiler may be taking them";
}
