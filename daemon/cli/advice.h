/* What to try against each cause of delay. */
#pragma once

#include "cli/parts.h"

/* What is known of a delay. A text may be NULL. */
struct delay {
    enum part cause;
    double seconds; /* the most that one request lost to it */
    const char *culprit;
    /* For the queue: the daemon's word for what was short, and the part that kept the engine busy. */
    const char *short_of;
    const char *behind;
};

/* A sentence or two. They name the settings of the model's server, if the snapshot tells which it is.
 * `model` is anything with its model_name and `proxied`. */
const char *advice_for(struct delay delay, const json_t *snapshot, const json_t *model);
