/* The reader's side of a producer's rings. */
#pragma once

#include "reader/records.h"

struct rings {
    struct segment *segment;
    uint32_t count;
    uint32_t turn; /* the ring to read next */
    struct ring_reader {
        uint64_t tail, head;
        uint32_t thread_id;
        struct cycle_converter cycles;
    } each[IMSHM_MAX_RINGS];
};

/* A hint that touches as little memory as it can: it is all that an idle producer costs at a poll. */
bool rings_have_news(const struct rings *rings);

/* Notes how far each ring has been written. Returns the share of the fullest that is waiting. */
double rings_look(struct rings *rings);

/* Decodes a few KiB of what rings_look saw, from each ring in turn. Returns whether that was the last. */
bool rings_drain(struct rings *rings, struct decoder *decoder);

/* Whether a daemon has read from them before. */
bool rings_were_drained(const struct segment *segment);
