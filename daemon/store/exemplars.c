#include "store/exemplars.h"

#include "store/private.h"

/* Prometheus keeps whole milliseconds, and its reading of a time in text may lose one. */
#define DISTINCT_NS (2 * NS_PER_MS)
#define MOST_PUT_LATER_NS (60 * NS_PER_SECOND)

struct exemplar_labels *exemplar_labels_new(const char *packed) {
    size_t packed_bytes = labels_size(packed);
    struct exemplar_labels *labels = alloc_resized(NULL, sizeof *labels + packed_bytes);
    labels->references = 1;
    labels->is_unsampled = false;
    labels->bytes = sizeof *labels + packed_bytes;
    memcpy(labels->packed, packed, packed_bytes);
    return labels;
}

void exemplar_labels_drop(struct exemplar_labels *labels) {
    if (labels && !--labels->references)
        free(labels);
}

/* Returns how many there were. */
static size_t discard_all(struct store *store, struct exemplars *exemplars) {
    size_t count = 0;
    for (size_t i = 0; i < series_exemplar_places(exemplars->series); i++) {
        count += exemplars->places[i].labels != NULL;
        exemplar_labels_drop(exemplars->places[i].labels);
    }
    DL_DELETE(store->exemplars, exemplars);
    store->exemplar_bytes -= exemplars->bytes;
    exemplars->series->exemplars = NULL;
    free(exemplars);
    return count;
}

void series_free_exemplars(struct series *series) {
    if (series->exemplars)
        discard_all(series->family->store, series->exemplars);
}

/* Such a time would hold back every true one until the clock had caught up. */
static bool is_from_before_clock_was_set_back(uint64_t unix_ns) {
    return unix_ns > clock_ns(CLOCK_REALTIME) + NS_PER_SECOND;
}

/* Returns false if the exemplar is too old to be served after those that have been. */
static bool put_in_order(struct series *series, struct exemplar *exemplar) {
    uint64_t soonest_ns = series->exemplars ? series->exemplars->soonest_unix_ns : 0;
    if (exemplar->unix_ns >= soonest_ns)
        return true;
    if (soonest_ns - exemplar->unix_ns <= MOST_PUT_LATER_NS) {
        exemplar->unix_ns = soonest_ns;
        return true;
    }
    bool was_clock_set_back = is_from_before_clock_was_set_back(soonest_ns);
    if (was_clock_set_back)
        series_free_exemplars(series);
    return was_clock_set_back;
}

/* Makes the series' exemplars the last to give way. */
static struct exemplars *touch(struct store *store, struct series *series) {
    struct exemplars *exemplars = series->exemplars;
    if (exemplars) {
        DL_DELETE(store->exemplars, exemplars);
    } else {
        size_t bytes = sizeof *exemplars + series_exemplar_places(series) * sizeof *exemplars->places;
        exemplars = alloc_zeroed(bytes);
        exemplars->series = series;
        exemplars->bytes = bytes;
        store->exemplar_bytes += bytes;
        series->exemplars = exemplars;
    }
    DL_APPEND(store->exemplars, exemplars);
    return exemplars;
}

void series_set_exemplar(struct series *series, struct exemplar exemplar) {
    struct store *store = series->family->store;
    if (!put_in_order(series, &exemplar)) {
        loss_count(LOSS_EXEMPLAR_AGE, 1, NULL, series->family->spec.name);
        return;
    }
    size_t bucket = series->histogram ? bound_set_index(series->histogram->bounds, exemplar.value) : 0;
    /* Rings are drained one after another, so the last to come need not be the latest. */
    const struct exemplar *held = series_exemplar(series, bucket);
    if (held && held->unix_ns > exemplar.unix_ns && !is_from_before_clock_was_set_back(held->unix_ns))
        return;
    struct exemplars *exemplars = touch(store, series);
    struct exemplar_labels *replaced = exemplars->places[bucket].labels;
    size_t replaced_bytes = replaced ? replaced->bytes : 0;
    exemplars->bytes = exemplars->bytes - replaced_bytes + exemplar.labels->bytes;
    store->exemplar_bytes = store->exemplar_bytes - replaced_bytes + exemplar.labels->bytes;
    exemplar.number = ++store->last_exemplar;
    exemplars->places[bucket] = exemplar;
    exemplar.labels->references++;
    exemplar_labels_drop(replaced);
    while (store->exemplars && store->exemplar_bytes > EXEMPLARS_MAX_BYTES)
        loss_count(LOSS_EXEMPLAR_MEMORY, discard_all(store, store->exemplars), NULL, NULL);
}

uint64_t store_last_exemplar(const struct store *store) {
    return store->last_exemplar;
}

/* What has been served is no part of what a series says, so a reader may change it. */
void series_mark_exemplars_served(const struct series *series) {
    struct exemplars *exemplars = series->exemplars;
    for (size_t i = 0; exemplars && i < series_exemplar_places(series); i++) {
        const struct exemplar *exemplar = series_exemplar(series, i);
        if (exemplar && exemplar->unix_ns + DISTINCT_NS > exemplars->soonest_unix_ns)
            exemplars->soonest_unix_ns = exemplar->unix_ns + DISTINCT_NS;
    }
}
