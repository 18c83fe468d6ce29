#include "explain/top.h"

#include <stdlib.h>

/* Puts `ranked` in the hole at `index`, or wherever above or below that it belongs. */
static void place(struct top *top, size_t index, struct ranked ranked) {
    struct ranked *items = top_items(top);
    size_t count = top_count(top);
    while (index && items[(index - 1) / 2].key > ranked.key) {
        items[index] = items[(index - 1) / 2];
        index = (index - 1) / 2;
    }
    for (size_t child = 2 * index + 1; child < count; child = 2 * index + 1) {
        child += child + 1 < count && items[child + 1].key < items[child].key;
        if (items[child].key >= ranked.key)
            break;
        items[index] = items[child];
        index = child;
    }
    items[index] = ranked;
}

void *top_add(struct top *top, size_t most, struct ranked ranked) {
    if (top_count(top) < most) {
        *ARRAY_APPEND(struct ranked, top->heap) = ranked;
        place(top, top_count(top) - 1, ranked);
        return NULL;
    }
    void *least = top_items(top)->item;
    place(top, 0, ranked);
    return least;
}

void *top_remove(struct top *top, size_t index) {
    void *item = top_items(top)[index].item;
    top->heap.size -= sizeof(struct ranked);
    if (index < top_count(top))
        place(top, index, top_items(top)[top_count(top)]);
    return item;
}

static int largest_first(const void *a, const void *b) {
    uint64_t first = ((const struct ranked *)a)->key;
    uint64_t second = ((const struct ranked *)b)->key;
    return (first < second) - (first > second);
}

void top_sort(struct top *top) {
    if (top_count(top))
        qsort(top_items(top), top_count(top), sizeof(struct ranked), largest_first);
}
