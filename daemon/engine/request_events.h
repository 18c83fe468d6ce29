/* What the events that name a request mean for its model's metrics, and for its row in the table. */
#pragma once

#include "engine/producer.h"

/* As producer_apply. */
enum loss request_event_apply(struct producer *producer, const struct event *event);

/* For a request that has closed, once all its records have come: it can be explained, and a preemption that
 * it ended in has no record of its own. */
void request_event_settled(struct producer *producer, struct request *request);
