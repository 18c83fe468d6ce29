/* What a scheduler lacks when it leaves requests waiting. No engine says so, nor what its limits are, so
 * the most that it has ever run stands for its limit. */
#pragma once

#include "event/event.h"

enum shortage { SHORT_OF_KV, SHORT_OF_BATCH, SHORT_OF_NEITHER, SHORTAGE_COUNT, SHORTAGE_UNKNOWN = SHORTAGE_COUNT };

extern const char *const SHORTAGE_NAMES[SHORTAGE_COUNT];

struct shortage_watch {
    struct scheduler_state state; /* the latest; all zeros before the first */
    uint64_t most_running, most_tokens;
    /* As of the turn before. */
    uint64_t waiting, running, tokens;
    enum shortage shortage;
};

/* For each turn of the scheduler. `batch` is NULL if it is not known. */
enum shortage shortage_next(struct shortage_watch *watch, const struct batch *batch);
