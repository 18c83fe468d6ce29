/* An engine's health in words, the same for /readyz, the snapshot, the log and dumps. Other people's text
 * in them is escaped, so each is one line. */
#pragma once

#include "engine/engine.h"

/* Appends "in `forward` for 31 s", "after `schedule`" or the like, or nothing if nothing is known. A
 * `now_ns` of 0 leaves out for how long. */
void describe_activity(const struct activity *activity, uint64_t now_ns, struct buffer *out);

/* Appends what is wrong with an engine that is stalled or starved, and whose fault it is. */
void describe_sickness(const struct engine *engine, uint64_t now_ns, struct buffer *out);
