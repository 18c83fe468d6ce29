/* Gauges that producers set. Their values go with their producers, so a gauge never ends: at a limit,
 * the one of its family that was set longest ago makes room. Refusing the new one instead would freeze
 * a family whose newest series is the one that matters. */
#include "store/private.h"

static int by_time_set(const struct series *a, const struct series *b) {
    return (a->last_set_ns > b->last_set_ns) - (a->last_set_ns < b->last_set_ns);
}

/* The list is sorted only when a gauge has to be evicted. */
static struct series *set_longest_ago(struct family *family) {
    if (!family->is_sorted)
        DL_SORT(family->next_to_go, by_time_set);
    family->is_sorted = true;
    return family->next_to_go;
}

/* A newcomer is usually the newest, so its place in a sorted list is sought from the end. */
static void join_next_to_go(struct family *family, struct series *gauge) {
    struct series *before = family->next_to_go ? family->next_to_go->prev : NULL;
    while (family->is_sorted && before && before->last_set_ns > gauge->last_set_ns)
        before = before == family->next_to_go ? NULL : before->prev;
    DL_APPEND_ELEM(family->next_to_go, before, gauge);
}

void gauge_detach(struct gauge_source *source) {
    struct series *gauge = source->series;
    DL_DELETE(gauge->sources, source);
    source->series = NULL;
    store_release(gauge);
}

static void evict(struct series *gauge) {
    struct store *store = gauge->family->store;
    for (struct gauge_source *source = gauge->sources, *next; source; source = next) {
        next = source->next;
        gauge_detach(source);
        LL_PREPEND(store->evicted, source);
    }
}

struct gauge_source *gauge_take_evicted(struct store *store) {
    struct gauge_source *source = store->evicted;
    if (source)
        store->evicted = source->next;
    return source;
}

bool gauge_would_evict(struct family *family, struct labels *labels) {
    struct buffer key = {0};
    bool is_new = !series_find(family, labels, &key);
    buffer_free(&key);
    return is_new && family_make_room(family) != LOSS_NONE && family->next_to_go;
}

static struct series *add_gauge(struct family *family, const struct buffer *key, uint64_t set_ns) {
    enum loss limit = family_make_room(family);
    if (limit) {
        family_count_overflow(family, limit);
        struct series *oldest = set_longest_ago(family);
        if (!oldest || set_ns < oldest->last_set_ns)
            return NULL;
        evict(oldest);
    }
    struct series *gauge = series_add(family, key, (struct bounds){0}, true);
    series_hold(gauge);
    gauge->last_set_ns = set_ns;
    join_next_to_go(family, gauge);
    return gauge;
}

static void note_set(struct series *gauge, uint64_t set_ns) {
    if (set_ns <= gauge->last_set_ns)
        return;
    gauge->last_set_ns = set_ns;
    gauge->family->is_sorted = false;
}

bool gauge_attach(struct family *family, struct labels *labels, struct gauge_source *source) {
    struct buffer key = {0};
    struct series *gauge = series_find(family, labels, &key);
    if (gauge)
        series_hold(gauge);
    else
        gauge = add_gauge(family, &key, source->set_ns);
    buffer_free(&key);
    if (!gauge)
        return false;
    source->series = gauge;
    DL_APPEND(gauge->sources, source);
    note_set(gauge, source->set_ns);
    return true;
}

void gauge_update(struct gauge_source *source, double value, uint64_t set_ns) {
    source->value = value;
    source->set_ns = set_ns;
    note_set(source->series, set_ns);
}
