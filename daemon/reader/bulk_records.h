/* Decoding the records that stand for many calls. */
#pragma once

#include "reader/record.h"

/* No record makes more events than this. */
enum { BULK_MAX_EVENTS = IMSHM_MAX_RECORD_WORDS / 2 };

static inline bool is_bulk(const struct record *record) {
    return kind_of(record) >= IMSHM_OBSERVE_ALL && kind_of(record) <= IMSHM_VERIFIES;
}

/* Fills in events from `event` on, and returns the place after the last. `scratch` has room for the record's words,
 * and the events may borrow it. */
struct event *bulk_record_decode(const struct decoder *decoder, const struct record *record, double *scratch,
                                 struct event *event);
