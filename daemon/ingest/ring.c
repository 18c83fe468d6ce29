#include "ingest/ring.h"

#include "ingest/records.h"

/* Small enough to stay in the first-level cache between being copied and being applied. */
enum { CHUNK_BYTES = 8192, MAX_RECORD_BYTES = IMSHM_MAX_RECORD_WORDS * 8 };

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

bool rings_have_news(const struct producer *producer) {
    bool news = IMSHM_LOAD(&producer->segment.shared->ring_count) != producer->ring_count;
    for (uint32_t i = 0; i < producer->ring_count && !news; i++)
        news = IMSHM_LOAD(&segment_ring(&producer->segment, i)->head) != producer->rings[i].tail;
    return news;
}

double rings_look(struct producer *producer) {
    const struct segment *segment = &producer->segment;
    uint32_t count = IMSHM_ACQUIRE(&segment->shared->ring_count);
    uint64_t fullest = 0;
    if (count > IMSHM_MAX_RINGS || count < producer->ring_count)
        producer->damage = LOSS_CORRUPT;
    for (uint32_t i = 0; i < count && !producer->damage; i++) {
        struct imshm_ring *ring = segment_ring(segment, i);
        struct ring_reader *reader = &producer->rings[i];
        if (i == producer->ring_count) {
            *reader = (struct ring_reader){.tail = IMSHM_LOAD(&ring->tail), .thread_id = IMSHM_LOAD(&ring->thread_id)};
            producer->ring_count++;
        }
        /* Pairs with the writer's release: every record below this is whole. */
        reader->head = IMSHM_ACQUIRE(&ring->head);
        uint64_t waiting = reader->head - reader->tail;
        if (waiting > segment->ring_bytes || (reader->head | reader->tail) % 8)
            producer->damage = LOSS_CORRUPT;
        fullest = waiting > fullest ? waiting : fullest;
    }
    return (double)fullest / segment->ring_bytes;
}

/* Applies the records that start in the next chunk. They are copied first, so that the producer
 * cannot change one between its being checked and its being used. */
static void drain_chunk(struct producer *producer, struct imshm_ring *ring, struct ring_reader *reader) {
    uint64_t words[(CHUNK_BYTES + MAX_RECORD_BYTES) / 8];
    uint32_t ring_bytes = producer->segment.ring_bytes;
    uint64_t waiting = reader->head - reader->tail, before_end = ring_bytes - (reader->tail & (ring_bytes - 1));
    uint64_t starts = least(least(waiting, before_end), CHUNK_BYTES),
             copied = least(waiting, starts + MAX_RECORD_BYTES);
    memcpy(words, IMSHM_RING_AT(ring, ring_bytes, reader->tail), copied);
    /* The SIGBUS handler may have run during the copy. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (producer->segment.truncated) {
        producer->damage = LOSS_TRUNCATED;
        return;
    }
    reader->tail += 8 * records_apply(producer, reader, words, starts / 8, copied / 8);
    /* Pairs with the writer's acquire: only now may it overwrite what we copied. */
    IMSHM_RELEASE(&ring->tail, reader->tail);
}

bool rings_drain(struct producer *producer, uint64_t budget) {
    bool finished = true;
    for (uint32_t i = 0; i < producer->ring_count; i++) {
        struct ring_reader *reader = &producer->rings[i];
        for (uint64_t start = reader->tail;
             reader->tail != reader->head && reader->tail - start < budget && !producer->damage;)
            drain_chunk(producer, segment_ring(&producer->segment, i), reader);
        finished &= reader->tail == reader->head;
    }
    return finished;
}
