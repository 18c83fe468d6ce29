/* What is known of a set of samples, and the figures that follow from it. */
#pragma once

#include "store/buckets.h"

/* Min and max mean nothing while the count is 0. */
struct moments {
    uint64_t count;
    double sum, squares, min, max;
};

/* All zeros is an empty one. */
struct distribution {
    struct moments moments;
    struct packed_buckets buckets;
};

static inline struct moments moments_of(double sample) {
    return (struct moments){1, sample, sample * sample, sample, sample};
}

void moments_merge(struct moments *into, const struct moments *other);
void distribution_merge(struct distribution *into, const struct distribution *other);
void distribution_free(struct distribution *distribution);

/* Whether the fine buckets hold every sample. Only a state file of 0.1.0 can bring one that lacks some. */
bool distribution_is_complete(const struct distribution *distribution);

/* The least sample that has a share `q` of all at or below it. These are NaN when unknown. */
double distribution_quantile(const struct distribution *distribution, double q);
double moments_mean(const struct moments *moments);
double moments_deviation(const struct moments *moments);
