/* Finding that steps of the same batch have become lastingly slower. Their deviations are averaged over
 * periods of a second or more. The latest periods must be slow throughout, so that no burst can pass for a
 * slowdown, and by more than this engine's periods differ by chance. */
#pragma once

#include "explain/growth.h"
#include "explain/times.h"

#include <stdbool.h>
#include <stddef.h>

enum { SLOWDOWN_PERIODS = 32, PAST_SLOWDOWNS = 8 };

struct slowdown {
    uint64_t since_ns, until_ns;
    double ratio;      /* of a step's length to what it was */
    uint16_t phase;    /* that grew, or NOBODY */
    bool was_accepted; /* it ended by becoming the usual speed */
};

/* All zeros has seen no step. */
struct slowdown_watch {
    struct slowdown_period {
        uint64_t start_ns;
        uint32_t step_count;
        double weight;
        double deviation, baseline_variance; /* sums while it is open, and then means */
        struct growth growth;
    } periods[SLOWDOWN_PERIODS]; /* period n lies at n % SLOWDOWN_PERIODS */
    uint64_t closed_count;
    double noise; /* the standard deviation of a period */
    uint32_t noise_count;
    double shift; /* the deviation that the current slowdown explains, or 0 */

    bool is_on;
    double slowed_ns; /* in steps since it was found, and so with no idle time */
    struct slowdown current;
    uint64_t begun_count;
    struct slowdown past[PAST_SLOWDOWNS]; /* the latest last */
    size_t past_count;
};

struct compared_step {
    uint64_t start_ns, end_ns;
    double deviation;
    double baseline_variance; /* of the error in what it is compared with */
    double weight;            /* among the steps of its period */
    const struct growth *growth;
};

void slowdown_add(struct slowdown_watch *watch, const struct compared_step *step);

/* For every step. Ends one that has lasted so long that it is the new normal. Returns whether it did. */
bool slowdown_accept_if_old(struct slowdown_watch *watch, struct interval step);
