/* A walk over the store that may be spread across turns of the loop, as a large scrape is. Series
 * that go meanwhile are skipped and those that come are left out, so none is seen twice. */
#pragma once

#include "store/series.h"

/* The fields are the store's own. */
struct store_cursor {
    struct store *store;
    struct family *family, *next_family;
    struct series *next_series;
    uint64_t last_id;
    struct store_cursor *prev, *next;
};

void cursor_open(struct store_cursor *cursor, const struct store *store);
void cursor_close(struct store_cursor *cursor);

/* for (family = cursor_next_family(c); family; ...) for (series = cursor_next_series(c); series; ...)
 *
 * Each gives NULL at its end, and what it gives is valid until the loop next turns. Series with
 * nothing to show are passed over. */
const struct family *cursor_next_family(struct store_cursor *cursor);
const struct series *cursor_next_series(struct store_cursor *cursor);

/* The family being walked, or NULL if it has gone. */
static inline const struct family *cursor_family(const struct store_cursor *cursor) {
    return cursor->family;
}

/* Goes back to that family's first series, or passes over the rest of them. */
void cursor_rewind_family(struct store_cursor *cursor);
void cursor_leave_family(struct store_cursor *cursor);
