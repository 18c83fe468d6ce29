/* What the writer's statements can call:
 *
 *     key_of(text)         its hash in request_keys
 *     add_buckets(a, b)    and the aggregate sum_buckets(x)
 *     median(x)            an aggregate, like the next
 *     slow_above(x)        the 99th percentile, or five times the median if that is less
 */
#pragma once

#include "history/sql.h"
#include "store/buckets.h"

void functions_add(struct sql *sql);

int64_t request_key(const char *text);

/* Borrows a column's bytes. What a person or a fault has made unreadable counts as no buckets. */
struct packed_buckets stored_buckets(const void *bytes, int size);
