/* How much longer than usual some steps took, and in which phase. */
#pragma once

#include "explain/names.h"

#include <stddef.h>

/* Sums over the steps. A phase's usual time is 0 if it is not known. */
struct growth {
    float usual_ns, usual_phase_ns[MOST_NAMES];
    float added_ns, added_phase_ns[MOST_NAMES];
};

void growth_add(struct growth *sum, const struct growth *growth);

/* The phase that has most of what was added, or NOBODY. */
uint16_t growth_phase(const struct growth *growth);

/* What a phase has added, as a share of the usual whole, once the machine's speed is taken out: the rest of the
 * step gives that speed. It is 0 for a phase that is new, or leaves too little of the step. */
double growth_beyond_the_rest(const struct growth *growth, size_t phase);
