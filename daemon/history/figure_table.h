/* Writing figures. Slices form trees: once a period is over, its slices are summed into one of the next longer
 * period, and they stay for a while beside it. A slice is numbered after its children and before the next of
 * theirs, so no part of this depends on the clock going forward.
 *
 *     60 s                     7
 *     10 s        3       6           10
 *      1 s     1  2    4  5      8  9       11  12      (7, 10, 11 and 12 are outermost)
 *
 * A level is an index into PERIODS. */
#pragma once

#include "history/parcel.h"
#include "history/schema.h"

void figure_table_write(struct sql *sql, const struct parcel *parcel);

/* The slices of a level that have a higher number than this are outermost. */
int64_t figure_table_last_summed(struct sql *sql, int level);

/* Removes a level's slices up to this one, and the shorter ones that they sum. */
void figure_table_remove(struct sql *sql, int level, int64_t last_slice);
