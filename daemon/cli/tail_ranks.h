/* Whether two distributions' p99 differ, from their buckets. It is a precedence test, which assumes no shape: were
 * they the same, a hundredth of the later samples would lie above the earlier p99. */
#pragma once

#include "base/buffer.h"
#include "cli/welch.h"

struct bin {
    double value;
    double count;
};

/* `bins` is an array of them, which the other calls need in order. */
void bins_sort(struct buffer *bins);
double bins_count_above(const struct buffer *bins, double value);
/* The least value with that share of the samples at or below it. NaN if there are none. */
double bins_quantile(const struct buffer *bins, double level);

struct binned {
    const struct buffer *bins;
    double independence; /* the share of the samples that count as independent */
};

/* The interval is of before's p99 over after's, and leaves out 1 exactly when the test says so. A change of no more
 * than the share `margin` is none. */
struct significance p99_test(struct binned before, struct binned after, double margin, double confidence);
