/* How far a mean can be trusted. Samples that follow one another on a machine move together, so a great many of them
 * say less than their number claims. */
#pragma once

#include "cli/compare_rows.h"

/* A sum, and how many it is of, in each block of the earlier span of history. */
struct block_sum {
    double sum;
    double count;
};

/* Widens both samples to the drift between runs, or to the scatter of the blocks if that is more. The later side's own
 * blocks are not asked, since a build that is slow by fits and starts would then excuse itself. */
void noise_widen(const struct sheet *sheet, struct sample *samples, const struct buffer *block_sums);

/* How many times more a count of rare samples varies among the blocks than it would were they independent. */
double noise_clustering(const struct buffer *block_sums);
