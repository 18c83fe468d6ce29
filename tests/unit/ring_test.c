#include "shm_protocol/ring.h"

#include "suites.h"

#include <stdlib.h>

enum { BYTES = IMSHM_MIN_RING_BYTES };

static uint64_t fill(struct imshm_ring *ring, uint32_t words, uint64_t sent) {
    uint64_t rest[IMSHM_MAX_RECORD_WORDS];
    for (IMSHM_RING_REFRESH(ring, BYTES); IMSHM_RING_FITS(ring, words); sent++) {
        for (uint32_t i = 1; i < words; i++)
            rest[i - 1] = sent << 8 | i;
        imshm_ring_put(ring, BYTES, IMSHM_ARGUMENT(sent), rest, words - 1);
    }
    return sent;
}

static bool take_is_intact(struct imshm_ring *ring, uint32_t words, uint64_t number) {
    const uint64_t *record = IMSHM_RING_AT(ring, BYTES, ring->tail);
    bool intact = record[0] == (IMSHM_ARGUMENT(number) | words << 8);
    for (uint32_t i = 1; i < words; i++)
        intact &= record[i] == (number << 8 | i);
    ring->tail += (uint64_t)words * 8;
    return intact;
}

/* The ring is refilled after every record taken, so the writer is always hard on the reader's heels.
 * Its memory is exactly as large as the protocol says, for the sanitizer to watch. */
START_TEST(every_size_at_every_offset_survives_the_wrap_and_the_integer_limit) {
    struct imshm_ring *ring = calloc(1, BYTES + IMSHM_RING_OVERHEAD);
    for (uint32_t words = 1; words <= IMSHM_MAX_RECORD_WORDS; words += words < 12 ? 1 : 27) {
        for (uint64_t before_limit = 8; before_limit <= BYTES; before_limit += 8) {
            ring->head = ring->tail = -before_limit;
            uint64_t sent = fill(ring, words, 0), capacity = BYTES / 8 / words;
            if (sent != capacity)
                ck_abort_msg("%lu records of %u words fitted", sent, words);
            for (uint64_t received = 0; received < 2 * capacity; received++) {
                if (!take_is_intact(ring, words, received))
                    ck_abort_msg("%u words, %lu before the limit", words, before_limit);
                sent = fill(ring, words, sent);
            }
        }
    }
    free(ring);
}
END_TEST

SUITE(ring, every_size_at_every_offset_survives_the_wrap_and_the_integer_limit)
