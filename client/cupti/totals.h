/* Adds kernels up by lane and by name, and passes the sums on. For the tracer's thread alone. */
#pragma once

#include <infermeter.h>

/* Registers one of the daemon's own metrics. */
uint64_t totals_register(infermeter *m, unsigned type, const char *name, const char *const *labels);

/* At most `limit` pairs of lane and name get series of their own. NULL if there is no memory. */
struct totals *totals_new(infermeter *m, uint32_t limit);
void totals_free(struct totals *totals);

struct kernel_run {
    uint32_t lane;
    uint32_t device;
    const char *mangled; /* may be NULL */
    uint64_t start_ns;
    uint64_t end_ns;
};

/* Times that cannot be true are counted as invalid. */
void totals_add(struct totals *totals, const struct kernel_run *run);
void totals_add_lost(struct totals *totals, uint64_t records);

/* What the records since the last call were like. */
struct record_counts {
    uint64_t timed;
    uint64_t untimed;
    uint64_t lost;
    uint64_t untimed_at_end; /* those after the last timed one */
};

/* Records what has been added since the last call. */
struct record_counts totals_publish(struct totals *totals);

/* No record of an earlier kernel is still to come, so their spans can go. */
void totals_clear_spans(struct totals *totals);
