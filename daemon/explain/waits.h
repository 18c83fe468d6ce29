/* When a request was preempted, or on its way between processes. Most never are, so they have none of this. */
#pragma once

#include "explain/account.h"

enum { MOST_WAITS = 16 };

struct timed_part {
    enum part part;
    struct interval when;
};

struct waits {
    size_t count;
    struct timed_part items[];
};

/* Those of one leg, or NULL. `preemptions` is as account_advance takes it. */
struct waits *waits_of_leg(const struct milestones *milestones, const struct buffer *preemptions);

/* Adds those of `other`, as far as there is room. Either may have none. */
void waits_merge(struct waits **waits, const struct waits *other);
