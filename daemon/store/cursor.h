/* A walk over the store that may be spread across turns of the loop, as a large scrape is. Series
 * that go meanwhile are skipped and those that come are left out, so none is seen twice. */
#pragma once

#include "store/store.h"

struct store_cursor {
    struct store *store;
    struct family *next_family;
    struct series *next_series;
    uint64_t last_id;
    struct store_cursor *prev, *next;
};

void cursor_open(struct store_cursor *cursor, struct store *store);
void cursor_close(struct store_cursor *cursor);

/* The next series that has something to show, or NULL at the end. It is valid until the loop next
 * turns. A change of series->family->id marks the start of a family. */
struct series *cursor_next(struct store_cursor *cursor);

/* Passes over the rest of the current family. */
static inline void cursor_leave_family(struct store_cursor *cursor) {
    cursor->next_series = NULL;
}

/* For the store, just before it unlists one. */
void cursors_skip_series(struct store *store, const struct series *series);
void cursors_skip_family(struct store *store, const struct family *family);
