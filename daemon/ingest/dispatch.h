/* Handing each of a feed's events to those that consume it. */
#pragma once

#include "ingest/feed.h"

/* For the feed's own sink. */
extern const struct event_sink DISPATCH_SINK;

/* Gives the producer a new name in the flight recorder, by its model, labels and rank. */
void dispatch_name_producer(struct feed *feed);
