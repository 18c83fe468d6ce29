/* The order in which series, or models, that no live producer holds are forgotten. */
#pragma once

#include "base/clock.h"

#include <stddef.h>

/* What was live when the state file was saved gets this long for its producer to come back. */
#define ENDED_GRACE_NS (NS_PER_SECOND * 24 * 3600)

enum ended_state {
    NOT_ENDED,
    ENDED_AGEING,
    ENDED_IN_GRACE,
    ENDED_SHELTERED, /* a series that stays as long as its model does, which has ended too */
    ENDED_DOOMED,    /* a series whose model has been forgotten, and that is about to be */
    ENDED_STATES
};

/* When something ended. The time may lie before our clock's zero. */
struct end_time {
    uint64_t ns;
    bool has_grace;
};

/* Part of a series or a model. All zeros while it is live. */
struct ended {
    uint64_t since_ns;
    enum ended_state state;
    struct ended *prev, *next;
};

struct ended_queue {
    struct ended *lists[ENDED_STATES]; /* each with the longest ended first */
    size_t ageing_count;
};

static inline struct end_time end_time_now(void) {
    return (struct end_time){monotonic_ns(), false};
}

/* Things must be added in the order of their times. */
void ended_add(struct ended_queue *queue, struct ended *ended, struct end_time time);

/* Does nothing to one that is live. */
void ended_remove(struct ended_queue *queue, struct ended *ended);

/* Makes one ENDED_SHELTERED or ENDED_DOOMED. */
void ended_move(struct ended_queue *queue, struct ended *ended, enum ended_state state);

/* Makes a sheltered one due again. */
void ended_unshelter(struct ended_queue *queue, struct ended *ended);

/* The one that has been ended for longer. Either may be NULL. */
struct ended *ended_older(struct ended *a, struct ended *b);

/* What gives way first at a limit, or NULL. */
struct ended *ended_oldest(const struct ended_queue *queue);

/* The oldest in `count` queues, if it has been ended for `after_ns` and is not among their `keep` newest. */
struct ended *ended_due(struct ended_queue *queues, size_t count, size_t keep, uint64_t after_ns, uint64_t now_ns);
