/* Staying within --max-quantile-memory once nothing more can be forgotten. A walk over the store makes
 * each histogram in turn coarser, and pauses as soon as there is room. The first walk touches only
 * overflow series that nobody holds, and each later one goes a step further with the rest. */
#include "store/private.h"

/* A quarter is left for the dense buckets of open slices, without which busy histograms are slow. */
static size_t packed_limit_bytes(const struct store *store) {
    return store->histograms.limit_bytes / 4 * 3;
}

bool store_is_short_of_memory(const struct store *store) {
    return store->histograms.packed_bytes > packed_limit_bytes(store);
}

/* Returns false if the walks have been as coarse as they can be, with little change since. */
static bool begin_walk(struct store *store) {
    struct coarsening *coarsening = &store->coarsening;
    if (coarsening->coarseness > BUCKETS_MAX_COARSENESS) {
        size_t bytes = coarsening->gave_up_at_bytes;
        if (store->histograms.packed_bytes >= bytes - bytes / 8 && store->histograms.packed_bytes <= bytes + bytes / 8)
            return false;
        coarsening->coarseness = 0;
    }
    cursor_open(&coarsening->walk, store);
    return true;
}

bool store_coarsen(struct store *store) {
    struct coarsening *coarsening = &store->coarsening;
    if (!coarsening->walk.store && !begin_walk(store))
        return false;
    const struct series *series = cursor_next_series(&coarsening->walk);
    if (series && !series->histogram) {
        cursor_leave_family(&coarsening->walk);
    } else if (series) {
        if (histogram_coarsen(series->histogram, series->holds ? coarsening->coarseness : BUCKETS_MAX_COARSENESS))
            loss_count(LOSS_QUANTILE_MEMORY, 1, NULL, NULL);
        coarsening->made_room |= !store_is_short_of_memory(store);
    } else if (!cursor_next_family(&coarsening->walk)) {
        cursor_close(&coarsening->walk);
        coarsening->gave_up_at_bytes = store->histograms.packed_bytes;
        /* Slices that close are fine again, so a walk that made room may be followed by finer ones. */
        if (!coarsening->made_room)
            coarsening->coarseness++;
        else if (coarsening->coarseness)
            coarsening->coarseness--;
        coarsening->made_room = false;
    }
    return true;
}
