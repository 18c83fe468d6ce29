#include "coverage.h"

/* Launches give no record for a while by chance, as when a graph is captured or a kernel is long. */
enum { SILENT_WINDOWS = 3, UNTIMED_RECORDS = 32 };
#define SILENT_NS UINT64_C(5000000000)

void coverage_add_time(struct coverage *coverage, uint64_t traced_ns) {
    coverage->held_ns += traced_ns;
}

uint64_t coverage_add_records(struct coverage *coverage, bool saw_launches, struct harvest harvest) {
    if (harvest.timed)
        *coverage = (struct coverage){.held_ns = coverage->held_ns + coverage->doubted_ns};
    else if (saw_launches)
        coverage->awaits_record = true;
    coverage->untimed_in_a_row += harvest.untimed_at_end;
    if (coverage->awaits_record)
        return 0;
    uint64_t vouched_ns = coverage->held_ns;
    coverage->held_ns = 0;
    return vouched_ns;
}

void coverage_next_window(struct coverage *coverage, uint64_t now_ns) {
    if (!coverage->awaits_record)
        return;
    if (!coverage->silent_windows)
        coverage->silent_since_ns = now_ns;
    coverage->silent_windows++;
    /* A record that is only late may yet vouch for the window. One that came without times never will. */
    if (!coverage->untimed_in_a_row)
        coverage->doubted_ns += coverage->held_ns;
    coverage->held_ns = 0;
    coverage->awaits_record = false;
}

const char *coverage_problem(const struct coverage *coverage, uint64_t now_ns) {
    bool is_silent = coverage->silent_windows >= SILENT_WINDOWS && now_ns - coverage->silent_since_ns >= SILENT_NS;
    if (coverage->untimed_in_a_row >= UNTIMED_RECORDS || (is_silent && coverage->untimed_in_a_row))
        return "CUPTI gives kernels no times: it has run out of GPU memory for them, as it can before 13.3";
    return is_silent ? "launches give no records: another profiler may be taking them" : NULL;
}
