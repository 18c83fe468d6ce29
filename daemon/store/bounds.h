/* The bounds of classic buckets. Histograms that have the same ones share a set, which is worked out
 * once for both finding a bucket and printing it. */
#pragma once

#include "base/bits.h"
#include "base/containers.h"
#include "base/number.h"
#include "catalog/catalog.h"

enum { GUIDE_CELLS = 128 };

struct bound_set {
    size_t references;
    UT_hash_handle hh;
    struct bound_text {
        char bytes[NUMBER_MAX_BYTES];
        uint8_t length;
    } * texts; /* one for each of `values` */
    size_t count;
    /* A short cut to the bucket. A positive double's bits rise with it, so their top part picks a
     * cell, which names the first bucket that any value in the cell can fall in. */
    int64_t first_cell;
    int shift;
    uint8_t guide[GUIDE_CELLS];
    double values[]; /* `count` of them, and then +Inf */
};

/* Finds or makes the set in `table`, and takes a reference. */
struct bound_set *bound_set_get(struct bound_set **table, struct bounds bounds);
void bound_set_put(struct bound_set **table, struct bound_set *set);

bool bound_set_equals(const struct bound_set *set, struct bounds bounds);

static inline struct bounds bound_set_bounds(const struct bound_set *set) {
    return (struct bounds){set->values, set->count};
}

/* The first bound that is not below `value`. Samples are unpredictable, so the step that a cell
 * with one bound in it needs is taken without a branch. */
static inline size_t bound_set_index(const struct bound_set *set, double value) {
    int64_t cell = ((int64_t)bits_of_double(value) >> set->shift) - set->first_cell;
    cell = cell < 0 ? 0 : cell;
    size_t index = set->guide[cell < GUIDE_CELLS ? cell : GUIDE_CELLS - 1];
    index += set->values[index] < value;
    while (__builtin_expect(set->values[index] < value, 0))
        index++;
    return index;
}
