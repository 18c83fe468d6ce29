/* A ring carries records from one writer at a time to one reader.
 *
 *   +-------------------+--------------------------------+-------+
 *   | struct imshm_ring |       data: `ring_bytes`       | slack |
 *   +-------------------+--------------------------------+-------+
 *
 * `head` and `tail` count bytes for ever, modulo 2^64, and a record starts at its position modulo
 * `ring_bytes`. One that starts near the end runs on into the slack, and the bytes that it would
 * have wrapped onto stay unused for that lap. So every record is contiguous, with no padding.
 *
 * The writer fills a record and then publishes it with one store. Killed at any instruction, it
 * leaves nothing to repair. */
#pragma once

#include "records.h"
#include "segment.h"

/* The overhead is the struct and the slack. */
enum { IMSHM_MIN_RING_BYTES = 4096, IMSHM_MAX_RING_BYTES = 256 << 20, IMSHM_RING_OVERHEAD = 4096 };

struct imshm_ring {
    /* By the writer. Only `head` and `thread_id` mean anything to the reader. */
    uint64_t head;
    uint64_t limit;       /* tail + ring_bytes when last read, to spare the reader's cache line */
    uint32_t busy;        /* 1 while a record is being written */
    uint32_t thread_id;   /* changes when the ring passes to another thread; 0 in the ring that threads share */
    uint64_t step_end_ns; /* of that thread's latest step */
    uint64_t cpu_wait[2]; /* that thread's id, and how long it had waited for a CPU at its last sample */
    uint8_t reserved0[80];
    /* By the reader. */
    uint64_t tail;
    uint8_t reserved1[120];
};

static_assert(offsetof(struct imshm_ring, tail) == 128 && sizeof(struct imshm_ring) == 256, "a frozen layout");

/* Each side passes its own copy of the size, so damaged positions cannot lead out of the ring. */
#define IMSHM_RING_AT(ring, bytes, position) ((uint64_t *)(void *)((char *)((ring) + 1) + ((position) & ((bytes)-1))))

/* Whether `words` are known to fit. A no may be out of date: refresh and ask again. */
#define IMSHM_RING_FITS(ring, words) (IMSHM_LOAD(&(ring)->limit) - IMSHM_LOAD(&(ring)->head) >= (uint64_t)(words)*8)

/* Pairs with the reader's release of `tail`: it has finished copying what we may now overwrite. */
#define IMSHM_RING_REFRESH(ring, bytes) IMSHM_STORE(&(ring)->limit, IMSHM_ACQUIRE(&(ring)->tail) + (bytes))

/* Writes a record if it is known to fit. `first` is its kind and argument. */
static inline bool imshm_ring_put(struct imshm_ring *ring, uint32_t bytes, uint64_t first, const uint64_t *rest,
                                  uint32_t rest_words) {
    uint64_t head = IMSHM_LOAD(&ring->head);
    uint64_t next = head + (uint64_t)(rest_words + 1) * 8;
    if (__builtin_expect((int64_t)(IMSHM_LOAD(&ring->limit) - next) < 0, 0))
        return false;
    uint64_t *record = IMSHM_RING_AT(ring, bytes, head);
    record[0] = first | (uint64_t)(rest_words + 1) << 8;
    for (uint32_t i = 0; i < rest_words; i++)
        record[1 + i] = rest[i];
    /* Pairs with the reader's acquire of `head`: it never sees a record half written. */
    IMSHM_RELEASE(&ring->head, next);
    return true;
}
