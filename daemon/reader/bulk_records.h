/* Decoding the records that stand for many calls. */
#pragma once

#include "reader/record.h"

/* No record makes more events than this. */
enum { BULK_MAX_EVENTS = IMSHM_MAX_RECORD_WORDS / 2 };

/* Events that have yet to be sent, and the values that they borrow. */
struct decoded {
    struct event *first, *next;
    double *next_value; /* with room for the words of all records that are still to come */
};

static inline bool is_bulk(const struct record *record) {
    return kind_of(record) >= IMSHM_OBSERVE_ALL && kind_of(record) <= IMSHM_VERIFIES;
}

void bulk_record_decode(const struct decoder *decoder, const struct record *record, struct decoded *out);

/* Adds `count` values that have been put at `next_value`. They join the last event, if it is of the same histogram. */
void decoded_add_values(struct decoded *out, entry_id entry, size_t count);
