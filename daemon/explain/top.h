/* Keeping the items with the largest keys. */
#pragma once

#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>

struct ranked {
    uint64_t key;
    void *item;
};

/* All zeros is an empty one. */
struct top {
    struct buffer heap; /* the least first */
};

static inline struct ranked *top_items(const struct top *top) {
    return ARRAY_ITEMS(struct ranked, top->heap);
}

static inline size_t top_count(const struct top *top) {
    return ARRAY_COUNT(struct ranked, top->heap);
}

static inline bool top_admits(const struct top *top, size_t most, uint64_t key) {
    return top_count(top) < most || (top_count(top) && key > top_items(top)->key);
}

/* For one that it admits. Returns the item that gave way to it, or NULL. */
void *top_add(struct top *top, size_t most, struct ranked ranked);

/* Returns the item that was there. */
void *top_remove(struct top *top, size_t index);

/* Puts the largest first, after which it is no heap. */
void top_sort(struct top *top);
