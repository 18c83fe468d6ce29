#include "reader/ring.h"

#include "base/least.h"

/* Small enough to stay in the first-level cache between being copied and being applied. */
enum { CHUNK_BYTES = RECORDS_MAX_STARTS * 8, MAX_RECORD_BYTES = IMSHM_MAX_RECORD_WORDS * 8 };

/* Pairs with the writer's release: the rings that it counts have their pages reserved. */
static uint32_t read_ring_count(const struct segment *segment) {
    return IMSHM_ACQUIRE(&segment->shared->ring_count);
}

bool rings_were_drained(const struct segment *segment) {
    uint32_t count = (uint32_t)least(read_ring_count(segment), IMSHM_MAX_RINGS);
    for (uint32_t i = 0; i < count; i++)
        if (IMSHM_LOAD(&segment_ring(segment, i)->tail))
            return true;
    return false;
}

bool rings_have_news(const struct rings *rings) {
    bool news = IMSHM_LOAD(&rings->segment->shared->ring_count) != rings->count;
    for (uint32_t i = 0; i < rings->count && !news; i++)
        news = IMSHM_LOAD(&segment_ring(rings->segment, i)->head) != rings->each[i].tail;
    return news;
}

double rings_look(struct rings *rings) {
    struct segment *segment = rings->segment;
    uint32_t count = read_ring_count(segment);
    uint64_t fullest = 0;
    if (count > IMSHM_MAX_RINGS || count < rings->count)
        segment->damage = LOSS_CORRUPT;
    for (uint32_t i = 0; i < count && !segment->damage; i++) {
        struct imshm_ring *ring = segment_ring(segment, i);
        struct ring_reader *reader = &rings->each[i];
        if (i == rings->count) {
            reader->tail = IMSHM_LOAD(&ring->tail);
            rings->count++;
        }
        /* Pairs with the writer's release: every record below this is whole. */
        reader->head = IMSHM_ACQUIRE(&ring->head);
        reader->thread_id = IMSHM_LOAD(&ring->thread_id); /* a ring passes to another thread when its own ends */
        reader->cycles.is_anchored = false;
        uint64_t waiting = reader->head - reader->tail;
        if (waiting > segment->ring_bytes || (reader->head | reader->tail) % 8)
            segment->damage = LOSS_CORRUPT;
        fullest = waiting > fullest ? waiting : fullest;
    }
    rings->turn = 0;
    return (double)fullest / segment->ring_bytes;
}

/* Decodes the records that start in the next chunk. They are copied first, so that the producer
 * cannot change one between its being checked and its being used. */
static void drain_chunk(struct segment *segment, struct imshm_ring *ring, struct ring_reader *reader,
                        const struct decoder *decoder) {
    uint64_t words[(CHUNK_BYTES + MAX_RECORD_BYTES) / 8];
    uint64_t waiting = reader->head - reader->tail;
    uint64_t before_end = segment->ring_bytes - (reader->tail & (segment->ring_bytes - 1));
    uint64_t starts = least(least(waiting, before_end), CHUNK_BYTES);
    uint64_t copied = least(waiting, starts + MAX_RECORD_BYTES);
    memcpy(words, IMSHM_RING_AT(ring, segment->ring_bytes, reader->tail), copied);
    if (segment_damage(segment))
        return;
    uint64_t taken = 8 * records_decode(decoder, words, starts / 8, copied / 8);
    if (taken < starts)
        segment->damage = LOSS_CORRUPT;
    reader->tail += taken;
    /* Pairs with the writer's acquire: only now may it overwrite what we copied. */
    IMSHM_RELEASE(&ring->tail, reader->tail);
}

/* Moves the turn to the next ring with anything waiting, if there is one. */
static bool find_waiting(struct rings *rings) {
    for (uint32_t tried = 0; tried < rings->count; tried++, rings->turn++) {
        if (rings->turn >= rings->count)
            rings->turn = 0;
        if (rings->each[rings->turn].tail != rings->each[rings->turn].head)
            return true;
    }
    return false;
}

bool rings_drain(struct rings *rings, struct decoder *decoder) {
    /* Enough that the caller's look at its clock costs nothing beside it. */
    enum { CHUNKS = 4 };
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        if (segment_damage(rings->segment) || !find_waiting(rings))
            return true;
        uint32_t index = rings->turn++;
        decoder->thread_id = rings->each[index].thread_id;
        decoder->cycles = &rings->each[index].cycles;
        drain_chunk(rings->segment, segment_ring(rings->segment, index), &rings->each[index], decoder);
    }
    return false;
}
