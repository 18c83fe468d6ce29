/* How much longer than usual an engine's healthy steps can take. A GPU's hardly differ, while on a shared
 * CPU one in thirty takes twice as long, so no fixed threshold suits both.
 *
 * A step's deviation is the logarithm of its length over the usual one. */
#pragma once

#include <stdint.h>

enum { SCATTER_BINS = 64 };

/* All zeros has seen no step. */
struct scatter {
    uint16_t bins[SCATTER_BINS];
    uint32_t count;    /* in the bins, which are halved now and then */
    double tail;       /* the deviation that 3% of steps exceed */
    double safe_limit; /* a limit that holds however few steps there have been; 0 for the widest */
};

void scatter_add(struct scatter *scatter, double deviation);

/* The deviation beyond which one step is well outside the scatter. */
double scatter_limit(const struct scatter *scatter);

/* About a standard deviation, and never much under a tenth. */
static inline double scatter_spread(const struct scatter *scatter) {
    return scatter_limit(scatter) / 4;
}
