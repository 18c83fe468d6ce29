/* Forgetting what has ended: for its age, for room under a limit, or with its model. */
#include "store/private.h"

#include <malloc.h>

enum { WORTH_RETURNING_BYTES = 4 << 20, FORGOTTEN_AT_ONCE = 128 };

/* However old, this many of the newest ended series stay, short of a limit. */
enum { ENDED_SERIES_KEPT = 10000 };

static struct series *series_of(struct ended *ended) {
    return CONTAINER_OF(ended, struct series, ended);
}

static void take_expected_for_seen(const struct series *series) {
    if (series->expected)
        series_mark_seen_as(series, series->expected);
}

void series_fold(struct series *into, struct series *from) {
    take_expected_for_seen(from);
    if (!series_has_unseen(from))
        return;
    if (from->histogram) {
        histogram_fold(into->histogram, from->histogram);
    } else {
        into->value += from->value - from->seen_value;
        into->stored_value += from->value - from->seen_value;
    }
    series_mark_seen(from);
    from->was_folded = true;
}

/* A model's counter under a name that is not built in mirrors one that is, whose counts fold for both. */
static bool is_mirror(const struct series *series) {
    return series->owner && !series->family->spec.builtin && !series->histogram;
}

void series_forget(struct series *series) {
    take_expected_for_seen(series);
    if (series_has_unseen(series) && !is_mirror(series)) {
        struct bounds bounds = series->histogram ? bound_set_bounds(series->histogram->bounds) : (struct bounds){0};
        struct series *overflow = series_hold_overflow(series->family, bounds);
        if (overflow != series)
            series_fold(overflow, series);
        store_release(overflow);
    }
    series_unlist(series);
}

/* Forgets an ended series so as to be under the limit that `setting` names. */
static void displace(struct series *series, const char *setting) {
    loss_count(LOSS_SERIES_DISPLACED, series->ended.state != ENDED_DOOMED, setting, series->family->spec.name);
    series_forget(series);
}

void family_forget(struct family *family, enum loss why, const char *setting) {
    loss_count(why, HASH_COUNT(family->series), setting ? setting : family->spec.name,
               setting ? family->spec.name : NULL);
    family->references++;
    while (family->series)
        series_unlist(family->series);
    family->references--;
    family_collect(family);
}

static size_t places_taken(const struct family *family) {
    return HASH_COUNT(family->series) - (family->overflow != NULL);
}

static struct ended *oldest_custom(const struct store *store) {
    return ended_older(ended_oldest(&store->ended[QUEUE_CUSTOM_COUNTERS]),
                       ended_oldest(&store->ended[QUEUE_CUSTOM_HISTOGRAMS]));
}

bool family_has_room(const struct family *family) {
    const struct store *store = family->store;
    /* One of its own that gives way makes room under both limits. */
    if (family->spec.type != TYPE_GAUGE && family->next_to_go)
        return true;
    return places_taken(family) < store->settings->max_family_series &&
           (family->spec.builtin || store->custom_series_count < store->settings->max_series || oldest_custom(store));
}

enum loss family_make_room(struct family *family) {
    struct store *store = family->store;
    if (store->is_restoring)
        return LOSS_NONE;
    while (places_taken(family) >= store->settings->max_family_series) {
        if (!family->next_to_go || family->spec.type == TYPE_GAUGE)
            return LOSS_FAMILY_LIMIT;
        displace(family->next_to_go, "--max-family-series");
    }
    while (!family->spec.builtin && store->custom_series_count >= store->settings->max_series) {
        if (!oldest_custom(store))
            return LOSS_SERIES_LIMIT;
        displace(series_of(oldest_custom(store)), "--max-series");
    }
    return LOSS_NONE;
}

bool store_trim_names(struct store *store, size_t most) {
    while (HASH_COUNT(store->families) > most + METRIC_COUNT) {
        if (!store->ended_families)
            return false;
        family_forget(store->ended_families, LOSS_SERIES_DISPLACED, "--max-series");
    }
    return true;
}

void store_begin_restoring(struct store *store) {
    store->is_restoring = true;
}

/* A lower limit is not meant to lose totals, so these fold whole. */
static void fold_whole(struct series *series, const char *setting) {
    series_mark_unseen(series);
    displace(series, setting);
}

void store_finish_restoring(struct store *store) {
    const struct store_settings *settings = store->settings;
    store->is_restoring = false;
    for (struct family *family = store->families; family; family = family->hh.next)
        while (family_is_limited(family) && places_taken(family) > settings->max_family_series && family->next_to_go)
            fold_whole(family->next_to_go, "--max-family-series");
    while (store->custom_series_count > settings->max_series && oldest_custom(store))
        fold_whole(series_of(oldest_custom(store)), "--max-series");
    store_trim_names(store, settings->max_series);
}

void family_count_overflow(const struct family *family, enum loss limit) {
    loss_count(limit, 1, limit == LOSS_FAMILY_LIMIT ? family->spec.name : NULL, NULL);
}

bool store_forget_oldest_histogram(struct store *store, struct ended *other) {
    struct ended *oldest = ended_older(ended_oldest(&store->ended[QUEUE_CUSTOM_HISTOGRAMS]),
                                       ended_oldest(&store->ended[QUEUE_OTHER_HISTOGRAMS]));
    if (!oldest || ended_older(oldest, other) != oldest)
        return false;
    displace(series_of(oldest), "--max-quantile-memory");
    return true;
}

bool store_tidy(struct store *store, uint64_t now_ns) {
    uint64_t after_ns = store->settings->forget_after_ns;
    struct ended *due = ended_due(store->ended, QUEUE_OVERFLOWS, ENDED_SERIES_KEPT, after_ns, now_ns);
    if (!due)
        due = ended_due(&store->ended[QUEUE_OVERFLOWS], 1, ENDED_SERIES_KEPT, after_ns, now_ns);
    if (!due)
        return histogram_pool_tidy(&store->histograms, epoch_at(now_ns));
    struct series *series = series_of(due);
    if (series->owner && series->owner->has_ended) {
        ended_move(series_queue(series), due, ENDED_SHELTERED);
    } else {
        loss_count(LOSS_SERIES_AGED, 1, NULL, series->family->spec.name);
        series_forget(series);
    }
    return true;
}

/* The allocator returns only the top of its heap by itself, and what is live is scattered all over it. */
void store_return_memory(struct store *store) {
    if (store->histograms.freed_bytes < WORTH_RETURNING_BYTES)
        return;
    store->histograms.freed_bytes = 0;
    malloc_trim(0);
}

void owner_add(struct series_owner *owner, struct series *series) {
    if (series->owner == owner || series == series->family->overflow || (series->owner && !series->owner->has_ended))
        return;
    series_leave_owner(series);
    series->owner = owner;
    DL_APPEND2(owner->series, series, prev_owned, next_owned);
    if (owner->has_history && series->histogram && series->family->spec.builtin)
        histogram_keep_fresh(series->histogram);
}

void owner_set_ended(struct series_owner *owner, bool has_ended) {
    owner->has_ended = has_ended;
    for (struct series *series = owner->series; series && !has_ended; series = series->next_owned)
        ended_unshelter(series_queue(series), &series->ended);
}

void owner_forget(struct series_owner *owner) {
    size_t limited_count = 0;
    while (owner->series) {
        struct series *series = owner->series;
        bool is_limited = series->family->spec.builtin && family_is_limited(series->family);
        limited_count += is_limited;
        if (series->holds) {
            series_leave_owner(series);
        } else if (is_limited && limited_count > FORGOTTEN_AT_ONCE) {
            series_leave_owner(series);
            ended_move(series_queue(series), &series->ended, ENDED_DOOMED);
        } else {
            series_forget(series);
        }
    }
}

static struct ended *next_doomed(const struct store *store) {
    struct ended *counter = store->ended[QUEUE_OTHER_COUNTERS].lists[ENDED_DOOMED];
    return counter ? counter : store->ended[QUEUE_OTHER_HISTOGRAMS].lists[ENDED_DOOMED];
}

bool store_has_doomed(const struct store *store) {
    return next_doomed(store) != NULL;
}

void store_forget_doomed(struct store *store) {
    series_forget(series_of(next_doomed(store)));
}
