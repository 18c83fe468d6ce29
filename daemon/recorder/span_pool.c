#include "recorder/span_pool.h"

#include "base/alloc.h"
#include "base/least.h"

#include <unistd.h>

/* With so many blocks, a queue that has to give one up has more than the one that it is filling. A pool
 * that is too small for that has blocks of one span, which are always full. */
enum { FEWEST_BLOCKS = 64, MOST_BLOCK_SPANS = 256 };

struct span_block {
    struct timed_span *spans;
    uint64_t until_ns; /* the latest of their ends, once it is full; or 0 */
};

/* Each queue is sure of the pool divided by this. */
static const size_t SHARE_DIVISORS[QUEUE_COUNT] = {[QUEUE_STEPS] = 4, [QUEUE_PHASES] = 2, [QUEUE_REQUESTS] = 4};

bool span_pool_init(struct span_pool *pool, size_t bytes) {
    size_t capacity = bytes / sizeof(struct timed_span);
    capacity += !capacity;
    /* The kernel may well promise more than it has, and the spans would fill it in time. */
    size_t machine_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    struct timed_span *spans = bytes <= machine_bytes ? calloc(capacity, sizeof *spans) : NULL;
    if (!spans)
        return false;
    size_t block_spans = capacity < FEWEST_BLOCKS ? 1 : least(capacity / FEWEST_BLOCKS, MOST_BLOCK_SPANS);
    *pool = (struct span_pool){.spans = spans, .block_spans = block_spans, .block_count = capacity / block_spans};
    for (int kind = 0; kind < QUEUE_COUNT; kind++)
        pool->queues[kind].blocks = alloc_zeroed(pool->block_count * sizeof(struct span_block));
    return true;
}

void span_pool_free(struct span_pool *pool) {
    for (int kind = 0; kind < QUEUE_COUNT; kind++)
        free(pool->queues[kind].blocks);
    free(pool->spans);
}

/* Of the span that has `earlier_count` before it. */
static struct span_block *block_of(const struct span_pool *pool, enum queue_kind kind, uint64_t earlier_count) {
    return &pool->queues[kind].blocks[earlier_count / pool->block_spans % pool->block_count];
}

const struct timed_span *span_pool_find(const struct span_pool *pool, enum queue_kind kind, uint64_t number) {
    if (number <= pool->queues[kind].forgotten_count)
        return NULL;
    return block_of(pool, kind, number - 1)->spans + (number - 1) % pool->block_spans;
}

static size_t load_of(const struct span_pool *pool, enum queue_kind kind) {
    return pool->queues[kind].block_count * SHARE_DIVISORS[kind];
}

static enum queue_kind find_fullest(const struct span_pool *pool, enum queue_kind asking) {
    enum queue_kind fullest = asking;
    for (enum queue_kind kind = 0; kind < QUEUE_COUNT; kind++)
        if (load_of(pool, kind) > load_of(pool, fullest))
            fullest = kind;
    return fullest;
}

/* This is done while the block is still in the cache. Its last span is most often the latest. */
static void close_newest_block(struct span_pool *pool, enum queue_kind kind) {
    struct span_block *block = block_of(pool, kind, pool->queues[kind].count - 1);
    const struct timed_span *span = block->spans + pool->block_spans;
    uint64_t until_ns = 0;
    while (span > block->spans && !until_ns) {
        span--;
        until_ns = span_is_text(span) ? 0 : span->end_ns;
    }
    while (span > block->spans) {
        span--;
        if (time_is_before(until_ns, span->end_ns) && !span_is_text(span))
            until_ns = span->end_ns;
    }
    block->until_ns = until_ns;
}

static struct timed_span *forget_oldest_block(struct span_pool *pool, enum queue_kind kind) {
    struct span_queue *queue = &pool->queues[kind];
    const struct span_block *block = block_of(pool, kind, queue->forgotten_count);
    if (queue->block_count == 1)
        close_newest_block(pool, kind);
    if (block->until_ns)
        keep_latest(&queue->forgotten_until_ns, block->until_ns);
    queue->forgotten_count += pool->block_spans;
    queue->block_count--;
    return block->spans;
}

static struct timed_span *take_block(struct span_pool *pool, enum queue_kind asking) {
    if (pool->used_blocks == pool->block_count)
        return forget_oldest_block(pool, find_fullest(pool, asking));
    pool->used_blocks++;
    return pool->spans + (pool->used_blocks - 1) * pool->block_spans;
}

void span_pool_add_block(struct span_pool *pool, enum queue_kind kind) {
    struct span_queue *queue = &pool->queues[kind];
    if (queue->block_count)
        close_newest_block(pool, kind);
    struct timed_span *spans = take_block(pool, kind);
    *block_of(pool, kind, queue->count) = (struct span_block){.spans = spans};
    queue->block_count++;
    queue->next = spans;
    queue->end = spans + pool->block_spans;
}
