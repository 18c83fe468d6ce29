#include "cli/tail_ranks.h"

#include "base/array.h"
#include "cli/shares.h"

#include <math.h>
#include <stdlib.h>

static int by_value(const void *a, const void *b) {
    double first = ((const struct bin *)a)->value;
    double second = ((const struct bin *)b)->value;
    return (first > second) - (first < second);
}

void bins_sort(struct buffer *bins) {
    if (bins->size)
        qsort(bins->bytes, ARRAY_COUNT(struct bin, *bins), sizeof(struct bin), by_value);
}

double bins_count_above(const struct buffer *bins, double value) {
    const struct bin *items = ARRAY_ITEMS(struct bin, *bins);
    double count = 0;
    for (size_t left = ARRAY_COUNT(struct bin, *bins); left && items[left - 1].value > value; left--)
        count += items[left - 1].count;
    return count;
}

double bins_quantile(const struct buffer *bins, double level) {
    const struct bin *items = ARRAY_ITEMS(struct bin, *bins);
    double left = ceil(bins_count_above(bins, -INFINITY) * level);
    for (size_t i = 0; i < ARRAY_COUNT(struct bin, *bins); i++) {
        left -= items[i].count;
        if (left <= 0)
            return items[i].value;
    }
    return NAN;
}

struct precedence {
    struct binned after;
    struct share above; /* the earlier samples that rank above their p99 */
    double trials;      /* the later samples */
};

/* Each is the chance of so many, or so few, of the later samples lying above the earlier p99. */
static double too_many_p(const struct precedence *test, double count) {
    return share_excess_p(test->above, (struct share){floor(count * test->after.independence), test->trials});
}

static double too_few_p(const struct precedence *test, double count) {
    struct share with_p99 = {test->above.hits + 1, test->above.trials};
    return share_excess_p((struct share){ceil(count * test->after.independence), test->trials}, with_p99);
}

/* The values at which the earlier p99 could lie, for all that the later samples say. */
static void find_range(const struct precedence *test, double alpha, double *least, double *most) {
    const struct bin *items = ARRAY_ITEMS(struct bin, *test->after.bins);
    double above = 0;
    *least = 0;
    *most = INFINITY;
    for (size_t left = ARRAY_COUNT(struct bin, *test->after.bins); left; left--) {
        if (too_few_p(test, above) < alpha / 2)
            *most = items[left - 1].value;
        above += items[left - 1].count;
        if (too_many_p(test, above) < alpha / 2) {
            *least = items[left - 1].value;
            return;
        }
    }
}

struct significance p99_test(struct binned before, struct binned after, double margin, double confidence) {
    double count = ceil(bins_count_above(before.bins, -INFINITY) * before.independence);
    struct precedence test = {.after = after,
                              .above = {round(count * 0.01), count},
                              .trials = ceil(bins_count_above(after.bins, -INFINITY) * after.independence)};
    if (!(count >= 2 && test.trials >= 2))
        return (struct significance){NAN, NAN, NAN};
    double p99 = bins_quantile(before.bins, 0.99);
    double slower = too_many_p(&test, bins_count_above(after.bins, p99 * (1 + margin)));
    double faster = too_few_p(&test, bins_count_above(after.bins, p99 / (1 + margin)));
    double least;
    double most;
    find_range(&test, 1 - confidence, &least, &most);
    return (struct significance){fmin(2 * fmin(slower, faster), 1), p99 / most / (1 + margin),
                                 p99 / least * (1 + margin)};
}
