/* An engine's costs as they were 20 to 30 s ago. The costs of now learn from every step, and so would take in
 * a slowdown as it began. */
#pragma once

#include "explain/costs.h"

enum { BASELINE_COPIES = 3 };

/* All zeros knows nothing. */
struct baseline {
    struct costs copies[BASELINE_COPIES]; /* the oldest first */
    uint64_t copied_ns;
};

/* Moves on, if it is time to. */
void baseline_advance(struct baseline *baseline, const struct costs *costs, uint64_t time_ns);

/* Takes `costs` back to the baseline, so that they forget what they have learnt since. */
void baseline_restore(struct baseline *baseline, struct costs *costs);

struct comparison {
    double deviation;         /* the logarithm of a step's length over what it was */
    double relative_variance; /* of the baseline's own error, over that of one step */
    struct estimate estimate;
};

/* Returns false if it has too few steps of the same batch to tell. */
bool baseline_compare(const struct baseline *baseline, const struct work *work, double ns, struct comparison *found);

/* Leaves it knowing nothing. */
void baseline_free(struct baseline *baseline);
