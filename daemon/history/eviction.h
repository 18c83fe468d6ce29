/* What gives way when the history is full. Ordinary requests go first. But if the slow, the failed and the figures
 * always won, they would in the end be all that there is room for, so those have limits too. */
#pragma once

#include "history/room.h"
#include "history/sql.h"

enum evicted { EVICTED_NOTHING, EVICTED_DETAIL, EVICTED_FOR_GOOD /* some models or series may now be unused */ };

/* Removes one piece, within the caller's transaction. */
enum evicted eviction_step(struct sql *sql, const struct room *room, int64_t now_ms);
