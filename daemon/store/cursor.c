#include "store/cursor.h"

#include "store/gauge.h"

#include <utlist.h>

void cursor_open(struct store_cursor *cursor, struct store *store) {
    *cursor = (struct store_cursor){.store = store, .next_family = store->families, .last_id = store->last_id};
    DL_APPEND(store->cursors, cursor);
}

void cursor_close(struct store_cursor *cursor) {
    DL_DELETE(cursor->store->cursors, cursor);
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
        prefetch(next->histogram, sizeof next->histogram->open);
        if (next->histogram)
            prefetch(&next->histogram->closed, 1);
        if (next->histogram)
            prefetch(next->histogram->classic, 128);
    }
    if (family && (!next || !next->hh.next)) {
        prefetch(family->series, sizeof *next + 64);
        prefetch(family->spec.name, 1);
        prefetch(family->spec.help, 1);
    }
}

struct series *cursor_next(struct store_cursor *cursor) {
    for (;;) {
        struct series *series = cursor->next_series;
        if (series && series->id <= cursor->last_id) {
            cursor->next_series = series->hh.next;
            look_ahead(cursor);
            if (series_is_present(series))
                return series;
        } else if (cursor->next_family) {
            cursor->next_series = cursor->next_family->series;
            cursor->next_family = cursor->next_family->hh.next;
            prefetch(cursor->next_family, sizeof *cursor->next_family);
        } else {
            return NULL;
        }
    }
}

void cursors_skip_series(struct store *store, const struct series *series) {
    for (struct store_cursor *cursor = store->cursors; cursor; cursor = cursor->next)
        if (cursor->next_series == series)
            cursor->next_series = series->hh.next;
}

void cursors_skip_family(struct store *store, const struct family *family) {
    for (struct store_cursor *cursor = store->cursors; cursor; cursor = cursor->next)
        if (cursor->next_family == family)
            cursor->next_family = family->hh.next;
}
