/* The recorder's spans: three queues that take blocks from one pool.
 *
 * A queue may have all that the others do not want. Once the pool is used up, the queue that is furthest
 * over its share gives up its oldest block. So a flood of one kind cannot wash out another. */
#pragma once

#include "base/clock.h"
#include "recorder/span.h"

enum queue_kind { QUEUE_STEPS, QUEUE_PHASES, QUEUE_REQUESTS, QUEUE_COUNT };

/* Its spans are numbered from 1 as they arrive. */
struct span_queue {
    struct timed_span *next, *end; /* the room in its newest block */
    uint64_t count, forgotten_count;
    uint64_t forgotten_until_ns; /* the latest end of a span that has gone, or 0 */
    struct span_block *blocks;   /* a ring, with room for all of the pool's */
    size_t block_count;
};

struct span_pool {
    struct span_queue queues[QUEUE_COUNT];
    struct timed_span *spans;
    size_t block_spans, block_count, used_blocks;
};

/* Returns false if the memory cannot be had. */
bool span_pool_init(struct span_pool *pool, size_t bytes);
void span_pool_free(struct span_pool *pool);

/* NULL if that one is forgotten, or if `number` is 0. */
const struct timed_span *span_pool_find(const struct span_pool *pool, enum queue_kind kind, uint64_t number);

/* For span_pool_take_place alone. */
void span_pool_add_block(struct span_pool *pool, enum queue_kind kind);

static inline enum queue_kind queue_of(enum span_kind kind) {
    if (kind == SPAN_PHASE || kind == SPAN_LANE)
        return QUEUE_PHASES;
    return kind < SPAN_QUEUE ? QUEUE_STEPS : QUEUE_REQUESTS;
}

static inline struct timed_span *span_pool_take_place(struct span_pool *pool, enum queue_kind kind) {
    struct span_queue *queue = &pool->queues[kind];
    if (queue->next == queue->end)
        span_pool_add_block(pool, kind);
    queue->count++;
    return queue->next++;
}

/* Moves a time on to `time_ns`, if that is later or if it was 0. */
static inline void keep_latest(uint64_t *latest_ns, uint64_t time_ns) {
    if (!*latest_ns || time_is_before(*latest_ns, time_ns))
        *latest_ns = time_ns;
}
