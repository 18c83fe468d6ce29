/* The figures of the slice that is being made up. It stands in for the store and the slicer. */
#pragma once

#include "history/parcel.h"

/* A label is empty for none, and must last. */
void tally_samples(enum figure_kind kind, const char *label, double value, uint32_t count);
void tally_sum(enum figure_kind kind, const char *label, double amount);
void tally_gauge(enum figure_kind kind, double value);
void tally_batch(const struct batch *batch, double seconds);

static inline void tally_sample(enum figure_kind kind, double value) {
    tally_samples(kind, "", value, 1);
}

/* Moves them all to the parcel's last model. */
void tally_take(struct parcel *parcel);
