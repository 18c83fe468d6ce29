#pragma once

#include <math.h>

/* NaN, which stands for "not measured", when there is nothing to divide by. */
static inline double ratio(double part, double whole) {
    return whole > 0 ? part / whole : NAN;
}
