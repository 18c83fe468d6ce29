/* The measurements in a file that compare takes: the results of bench.h, or a saved snapshot. */
#pragma once

#include "base/buffer.h"
#include "cli/welch.h"

#include <stdbool.h>

struct measurement {
    const char *model; /* NULL for a benchmark, or a series of the producer's own */
    const char *name;
    const char *unit;
    enum goal { GOAL_NONE, GOAL_LOWER, GOAL_HIGHER } goal;
    struct sample sample; /* a rate has only a mean */
    /* How many independent values there are at most, where one event counts as many. Otherwise NaN. */
    double events;
};

struct results {
    enum { RESULTS_BENCHMARKS, RESULTS_SNAPSHOT } kind;
    struct measurement *items;
    size_t count;
    size_t models;
    /* Of a snapshot, in Unix seconds. */
    double daemon_start;
    double time;
};

/* `span` is "since_start" or "last_60s". Returns false with the cause appended to `error`. Either
 * way, call results_free. The texts are safe to print, and last until scratch_clear (styled.h). */
bool results_read(struct results *results, const char *bytes, size_t size, const char *span, struct buffer *error);
void results_free(struct results *results);
