/* Decoding and checking records. shm_protocol/records.h has their layouts. */
#pragma once

#include "reader/cycles.h"
#include "reader/dictionary.h"

/* No more words than this may start records in one call. */
enum { RECORDS_MAX_STARTS = 1024 };

struct decoder {
    const struct dictionary *dictionary;
    struct event_sink *sink;
    uint64_t latest_ns; /* on the producer's clock: any later time is in the future */
    uint64_t clock_offset_ns;
    uint32_t thread_id;
    struct cycle_converter *cycles; /* the ring's */
};

/* Sends on the records that start in the first `starts` of `count` words, which are a private copy.
 * Returns the words that they took: fewer than `starts` if it met a length that makes no sense. */
size_t records_decode(const struct decoder *decoder, const uint64_t *words, size_t starts, size_t count);

/* Reads the four words that a tick and the header's cells have alike. Returns whether they make sense. */
bool records_decode_scheduler(const uint64_t words[4], struct scheduler_state *state);
