#include "store/bounds.h"

#include <math.h>

/* Positive doubles sort as their bits do. */
static int64_t cell_of(const struct bound_set *set, size_t index) {
    return (int64_t)bits_of_double(set->values[index]) >> set->shift;
}

/* The cells span the positive bounds. Cell 0 takes everything below them, negative values too. */
static void make_guide(struct bound_set *set) {
    size_t index = 0;
    while (set->values[index] <= 0)
        index++;
    size_t last = index < set->count ? set->count - 1 : index;
    /* At least 1, so that subtracting `first_cell` from a negative value's bits cannot overflow. */
    set->shift = 1;
    while (cell_of(set, last) - cell_of(set, index) >= GUIDE_CELLS)
        set->shift++;
    set->first_cell = cell_of(set, index);
    for (int64_t cell = 1; cell < GUIDE_CELLS; cell++) {
        while (index < set->count && cell_of(set, index) < set->first_cell + cell)
            index++;
        set->guide[cell] = index < UINT8_MAX ? (uint8_t)index : UINT8_MAX;
    }
}

static struct bound_set *make_set(struct bounds bounds) {
    struct bound_set *set = alloc_zeroed(sizeof *set + (bounds.count + 1) * sizeof *set->values);
    set->count = bounds.count;
    set->texts = alloc_zeroed((bounds.count + 1) * sizeof *set->texts);
    for (size_t i = 0; i <= bounds.count; i++) {
        struct bound_text *text = &set->texts[i];
        set->values[i] = i < bounds.count ? bounds.values[i] : INFINITY;
        text->length = (uint8_t)(number_bound(text->bytes, set->values[i]) - text->bytes);
    }
    make_guide(set);
    return set;
}

struct bound_set *bound_set_get(struct bound_set **table, struct bounds bounds) {
    const void *key = bounds.count ? (const void *)bounds.values : "";
    size_t key_bytes = bounds.count * sizeof *bounds.values;
    struct bound_set *set;
    HASH_FIND(hh, *table, key, key_bytes, set);
    if (!set) {
        set = make_set(bounds);
        HASH_ADD_KEYPTR(hh, *table, set->values, key_bytes, set);
    }
    set->references++;
    return set;
}

void bound_set_put(struct bound_set **table, struct bound_set *set) {
    if (--set->references)
        return;
    HASH_DEL(*table, set);
    free(set->texts);
    free(set);
}

bool bound_set_equals(const struct bound_set *set, struct bounds bounds) {
    if (set->count != bounds.count)
        return false;
    for (size_t i = 0; i < bounds.count; i++)
        if (set->values[i] != bounds.values[i])
            return false;
    return true;
}
