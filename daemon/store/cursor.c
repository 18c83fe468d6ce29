#include "store/private.h"

void cursor_open(struct store_cursor *cursor, const struct store *store) {
    /* The list of cursors is no part of what the store serves, so a reader may join it. */
    *cursor = (struct store_cursor){
        .store = (struct store *)store, .next_family = store->families, .last_id = store->last_id};
    DL_APPEND(cursor->store->cursors, cursor);
}

void cursor_close(struct store_cursor *cursor) {
    DL_DELETE(cursor->store->cursors, cursor);
    cursor->store = NULL;
}

/* Inlined by force: gcc takes a function that only prefetches for one with no effect, and drops it. */
__attribute__((always_inline)) static inline void prefetch(const void *start, size_t bytes) {
    for (size_t at = 0; start && at < bytes; at += 64)
        __builtin_prefetch((const char *)start + at);
}

/* Between scrapes the store falls out of the caches, and a walk of it is a chain of misses. Asking
 * early for what the next two series need lets those overlap with writing this one. */
__attribute__((always_inline)) static inline void look_ahead(const struct store_cursor *cursor) {
    const struct series *next = cursor->next_series;
    const struct family *family = cursor->next_family;
    if (next) {
        prefetch(next->hh.next, sizeof *next + 64);
        prefetch(next->sources, 1);
    }
    if (next && next->histogram) {
        prefetch(next->histogram, 128);
        prefetch(&next->histogram->closed, 384);
    }
    if (family && (!next || !next->hh.next)) {
        prefetch(family->series, sizeof *next + 64);
        prefetch(family->spec.name, 1);
        prefetch(family->spec.help, 1);
    }
}

const struct family *cursor_next_family(struct store_cursor *cursor) {
    cursor->family = cursor->next_family;
    cursor->next_family = cursor->family ? cursor->family->hh.next : NULL;
    prefetch(cursor->next_family, sizeof *cursor->next_family);
    cursor_rewind_family(cursor);
    return cursor->family;
}

const struct series *cursor_next_series(struct store_cursor *cursor) {
    while (cursor->next_series && cursor->next_series->id <= cursor->last_id) {
        const struct series *series = cursor->next_series;
        cursor->next_series = series->hh.next;
        look_ahead(cursor);
        if (series_is_present(series))
            return series;
    }
    return NULL;
}

void cursor_rewind_family(struct store_cursor *cursor) {
    cursor->next_series = cursor->family ? cursor->family->series : NULL;
}

void cursor_leave_family(struct store_cursor *cursor) {
    cursor->next_series = NULL;
}

void cursors_skip_series(struct store *store, const struct series *series) {
    for (struct store_cursor *cursor = store->cursors; cursor; cursor = cursor->next)
        if (cursor->next_series == series)
            cursor->next_series = series->hh.next;
}

void cursors_skip_family(struct store *store, const struct family *family) {
    for (struct store_cursor *cursor = store->cursors; cursor; cursor = cursor->next) {
        if (cursor->family == family)
            cursor->family = NULL;
        if (cursor->next_family == family)
            cursor->next_family = family->hh.next;
    }
}
