/* A step's cost as a fixed time for its kind, plus a time for each unit of each size. Real costs are not
 * so straight, so this only carries what is known of one batch over to those near it. */
#pragma once

#include "explain/work.h"

enum { FIT_TERMS = WORK_KINDS + WORK_SIZES };

struct cost_fit {
    double fixed_ns[WORK_KINDS], unit_ns[WORK_SIZES]; /* none is negative */
};

/* The sums of a least-squares problem. All zeros is an empty one. */
struct fit_sums {
    double products[FIT_TERMS][FIT_TERMS], targets[FIT_TERMS];
};

/* Errors count in proportion to `ns`, so a step that was far too slow has little pull. */
void fit_sums_add(struct fit_sums *sums, const struct work *work, double ns, double weight);

struct cost_fit fit_solve(const struct fit_sums *sums);

/* Never 0, so that it can be divided by. */
static inline double fit_cost(const struct cost_fit *fit, const struct work *work) {
    double ns = 1 + fit->fixed_ns[work->kind];
    for (size_t i = 0; i < WORK_SIZES; i++)
        ns += fit->unit_ns[i] * work->sizes[i];
    return ns;
}
