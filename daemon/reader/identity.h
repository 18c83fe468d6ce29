/* The entries that say who a producer is: its model and labels, and its place in a group. */
#pragma once

#include "event/event.h"
#include "reader/definition.h"

/* From the first entry. The name is repaired, and the labels are packed. */
void identity_read(const struct entry_copy *copy, struct buffer *model_name, struct buffer *labels);

/* Sends a MEMBER entry on as an event. One that makes no sense is counted, and sent with no group. */
void identity_send_membership(const struct entry_copy *copy, struct event_sink *sink);
