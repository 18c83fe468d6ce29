/* When an engine was paused. Pauses may come in any order, overlap, and be given again. */
#pragma once

#include "base/buffer.h"
#include "explain/names.h"
#include "explain/times.h"

struct pauses {
    struct buffer list; /* in order, and apart */
    struct names names;
};

/* Returns whether that was news. */
bool pauses_add(struct pauses *pauses, struct interval when, uint64_t name_id, const char *name);

/* A running total: the difference between two is the time paused between them. */
double pauses_total_at(const struct pauses *pauses, uint64_t time_ns);

static inline double pauses_within(const struct pauses *pauses, struct interval when) {
    return pauses->list.size ? pauses_total_at(pauses, when.to_ns) - pauses_total_at(pauses, when.from_ns) : 0;
}

/* The name of the pause that took most of that time, or NULL. */
const char *pauses_culprit(const struct pauses *pauses, struct interval when);

void pauses_free(struct pauses *pauses);
