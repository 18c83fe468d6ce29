#include "base/sorted.h"

#include <stdlib.h>

static int ascending(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

void sorted_arrange(struct buffer *numbers) {
    if (numbers->size)
        qsort(numbers->bytes, ARRAY_COUNT(uint64_t, *numbers), sizeof(uint64_t), ascending);
}

size_t sorted_count_below(const struct buffer *numbers, uint64_t limit) {
    size_t low = 0;
    size_t high = ARRAY_COUNT(uint64_t, *numbers);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ARRAY_ITEMS(uint64_t, *numbers)[middle] < limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool sorted_contains(const struct buffer *numbers, uint64_t number) {
    size_t at = sorted_count_below(numbers, number);
    return at < ARRAY_COUNT(uint64_t, *numbers) && ARRAY_ITEMS(uint64_t, *numbers)[at] == number;
}
