#include "cli/equal_batches.h"

#include "base/array.h"
#include "cli/figures.h"

#include <stdlib.h>

enum size { SIZE_DECODES, SIZE_PREFILL, SIZE_CONTEXT, SIZE_DRAFTS, SIZE_PREFILL_CONTEXT, SIZES };
enum { FIT_ROUNDS = 300, MOST_FITTED = 2000 };

/* A size's cost is learnt if it varies by this factor among one side's batches. */
#define LEAST_RANGE 1.5
/* Sizes, or times, that are this close are taken for equal. */
#define CLOSE 1.03
/* Real costs are not quite linear, so a correction for size is off by about this share of itself. */
#define FIT_ERROR 0.2

/* The steps with one key, whose batches are alike but not the same. */
struct batch {
    const char *key;
    struct sample time;
    double sizes[SIZES]; /* their means */
};

/* A step takes a fixed time, and some for each unit of each size. */
struct costs {
    double fixed;
    double each[SIZES];
    bool is_known[SIZES];
};

static int by_key(const void *a, const void *b) {
    return strcmp(((const struct batch *)a)->key, ((const struct batch *)b)->key);
}

static void merge(struct batch *into, const struct batch *other) {
    into->time = sample_with(into->time, other->time);
    for (enum size size = 0; size < SIZES; size++)
        into->sizes[size] += (other->sizes[size] - into->sizes[size]) * other->time.count / into->time.count;
}

static void sort_and_merge(struct buffer *batches) {
    struct batch *items = ARRAY_ITEMS(struct batch, *batches);
    size_t count = ARRAY_COUNT(struct batch, *batches);
    if (!count)
        return;
    qsort(items, count, sizeof *items, by_key);
    size_t last = 0;
    for (size_t i = 1; i < count; i++) {
        if (by_key(&items[last], &items[i]) == 0)
            merge(&items[last], &items[i]);
        else
            items[++last] = items[i];
    }
    batches->size = (last + 1) * sizeof *items;
}

void batches_read(struct buffer *batches, const json_t *by_batch) {
    static const char *const KEYS[SIZES] = {"decode_requests", "prefill_tokens", "context_tokens", "draft_tokens",
                                            "prefill_context_tokens"};
    size_t i;
    const json_t *item;
    json_array_foreach(by_batch, i, item) {
        struct batch batch = {.key = text_at(item, "batch"),
                              .time = {number_at(item, "count"), number_at(item, "mean_seconds"),
                                       fmax(number_at(item, "stddev_seconds"), 0)}};
        for (enum size size = 0; size < SIZES; size++)
            batch.sizes[size] = fmax(number_at(item, KEYS[size]), 0);
        if (batch.key && batch.time.count > 0 && batch.time.mean > 0)
            *ARRAY_APPEND(struct batch, *batches) = batch;
    }
    sort_and_merge(batches);
}

void batches_pool(struct buffer *pool, const struct buffer *member) {
    buffer_add(pool, member->bytes, member->size);
    sort_and_merge(pool);
}

static double cost_of(const struct costs *costs, const struct batch *batch) {
    double cost = costs->fixed;
    for (enum size size = 0; size < SIZES; size++)
        cost += costs->each[size] * batch->sizes[size];
    return cost;
}

static bool varies(const struct batch *items, size_t count, enum size size) {
    double least = INFINITY;
    double most = 0;
    for (size_t i = 0; i < count; i++) {
        least = fmin(least, items[i].sizes[size]);
        most = fmax(most, items[i].sizes[size]);
    }
    return most > least * LEAST_RANGE;
}

/* Moves one cost to where the relative errors are least, but not below 0. SIZES stands for the fixed one. */
static void improve(struct costs *costs, const struct batch *items, size_t count, enum size size) {
    double pull = 0;
    double stiffness = 0;
    for (const struct batch *batch = items; batch < items + count; batch++) {
        double amount = size == SIZES ? 1 : batch->sizes[size];
        double weight = batch->time.count / (batch->time.mean * batch->time.mean);
        pull += weight * amount * (batch->time.mean - cost_of(costs, batch));
        stiffness += weight * amount * amount;
    }
    double *cost = size == SIZES ? &costs->fixed : &costs->each[size];
    *cost = fmax(*cost + pull / stiffness, 0);
}

static struct costs fit(const struct buffer *batches) {
    const struct batch *items = ARRAY_ITEMS(struct batch, *batches);
    size_t count = ARRAY_COUNT(struct batch, *batches);
    count = count < MOST_FITTED ? count : MOST_FITTED;
    struct costs costs = {0};
    for (enum size size = 0; size < SIZES; size++)
        costs.is_known[size] = varies(items, count, size);
    for (int round = 0; count && round < FIT_ROUNDS; round++) {
        improve(&costs, items, count, SIZES);
        for (enum size size = 0; size < SIZES; size++)
            if (costs.is_known[size])
                improve(&costs, items, count, size);
    }
    return costs;
}

/* By what factor the sizes of `after` alone make it longer than `before`. Where a size's cost is not known, time may
 * have followed it or not. So only a change outside that range counts, and one inside it gives NaN. */
static double size_factor(const struct costs *costs, const struct batch *before, const struct batch *after) {
    double factor = cost_of(costs, after) / cost_of(costs, before);
    double least = 1;
    double most = 1;
    for (enum size size = 0; size < SIZES; size++) {
        double growth = after->sizes[size] / before->sizes[size];
        if (!costs->is_known[size] && (growth > CLOSE || growth < 1 / CLOSE)) {
            least = fmin(least, growth);
            most = fmax(most, growth);
        }
    }
    double change = after->time.mean / (before->time.mean * factor);
    if (change >= most || change <= least)
        return factor * (change >= most ? most : least);
    return change < CLOSE && change > 1 / CLOSE ? factor : NAN;
}

struct weighted {
    double count, weight, sum, variance;
};

/* One step has no deviation of its own, so it gets that of its like on the other side. */
static void weigh(struct weighted *total, struct sample time, struct sample other, double weight, double factor) {
    double stddev = time.count > 1 ? time.stddev : other.stddev;
    total->count += time.count;
    total->weight += weight;
    total->sum += weight * factor * time.mean;
    total->variance += pow(weight * factor * stddev, 2) / time.count;
}

static struct sample weighted_sample(struct weighted total) {
    return (struct sample){total.count, total.sum / total.weight, sqrt(total.variance * total.count) / total.weight};
}

static int known_count(const struct costs *costs) {
    int count = 0;
    for (enum size size = 0; size < SIZES; size++)
        count += costs->is_known[size];
    return count;
}

static struct equal_batches compare_like(const struct buffer *before, const struct buffer *after) {
    struct costs costs = fit(before);
    struct costs later_costs = fit(after);
    if (known_count(&later_costs) > known_count(&costs))
        costs = later_costs;
    struct equal_batches found = {0};
    struct weighted earlier = {0};
    struct weighted later = {0};
    double correction = 0;
    ARRAY_EACH(struct batch, newer, *after) {
        found.all_seconds += newer->time.count * newer->time.mean;
        const struct batch *old =
            before->size ? bsearch(newer, before->bytes, ARRAY_COUNT(struct batch, *before), sizeof *newer, by_key)
                         : NULL;
        double factor = old ? size_factor(&costs, old, newer) : NAN;
        if (!old || !(factor > 0 && isfinite(factor)))
            continue;
        found.compared_seconds += newer->time.count * newer->time.mean;
        /* A batch tells as much as the side that has fewer of it. */
        double weight = old->time.count * newer->time.count / (old->time.count + newer->time.count);
        weigh(&earlier, old->time, newer->time, weight, factor);
        weigh(&later, newer->time, old->time, weight, 1);
        correction += weight * (factor - 1) * old->time.mean;
    }
    earlier.variance += pow(correction * FIT_ERROR, 2);
    found.before = weighted_sample(earlier);
    found.after = weighted_sample(later);
    return found;
}

static struct buffer of_kind(const struct buffer *batches, enum batch_kind kind) {
    struct buffer chosen = {0};
    ARRAY_EACH(struct batch, batch, *batches)
        if ((batch->sizes[SIZE_PREFILL] > 0) == (kind == BATCHES_PREFILL))
            *ARRAY_APPEND(struct batch, chosen) = *batch;
    return chosen;
}

struct equal_batches batches_compare(const struct buffer *before, const struct buffer *after, enum batch_kind kind) {
    struct buffer earlier = of_kind(before, kind);
    struct buffer later = of_kind(after, kind);
    struct equal_batches found = compare_like(&earlier, &later);
    buffer_free(&earlier);
    buffer_free(&later);
    return found;
}
