/* Observing many values at once. */
#pragma once

#include "store/histogram.h"

/* As histogram_observe for each, with a weight of 1, but for the last digits of the sums. */
void histogram_observe_all(struct histogram *histogram, const double *values, size_t count, uint64_t epoch);
