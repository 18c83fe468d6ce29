/* Whether a tail has grown, from the few figures that a file keeps of a distribution. They only bound how many
 * samples lie above a value, so the test takes the case that is kindest to the later run. */
#pragma once

#include "cli/welch.h"

/* Of values that are not negative. What is not known is NaN. */
struct outline {
    struct sample sample;
    double p50, p90, p99, max;
    double error; /* of the quantiles, as a share */
};

/* The samples of `whole` that are not in `part`, which may have none. */
struct remainder {
    struct outline whole;
    struct outline part;
    double independence; /* the share of the samples that count as independent */
};

struct tail_growth {
    double before; /* its p99 is no more than this */
    double after;  /* and this one's no less */
    double p;      /* 1 unless p99 has grown by half */
};

struct tail_growth tail_growth_test(const struct remainder *before, const struct remainder *after);
