/* Decoding the records that name a request. */
#pragma once

#include "reader/record.h"

/* Fills in an event from a record that is long enough for its kind. Returns LOSS_NONE, or else why the
 * record comes to nothing, which for any other kind is LOSS_UNKNOWN_KIND. */
enum loss request_record_decode(const struct decoder *decoder, const struct record *record, struct event *event);
