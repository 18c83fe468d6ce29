/* Turning what a producer has in hand into spans: a request of its table, or all that is open.
 *
 * A request's name and trace id lie in places of their own just before its span, so they last as long as
 * it does and need no other memory. The name runs backwards from there, a place at a time. */
#pragma once

#include "engine/producer.h"
#include "recorder/recorder.h"

/* These append to a buffer of struct timed_span. */

/* For a request that has closed: what no one of its events has given. */
void request_spans_add(struct buffer *spans, const struct producer *producer, const struct request *request);

/* The producer's open step, phase and pause, and up to `most` open requests, all ending at `now_ns`. If it
 * has ended, those are abandoned. Returns how many requests it added. */
size_t request_spans_add_open(struct buffer *spans, const struct producer *producer, uint64_t now_ns, bool has_ended,
                              size_t most);
