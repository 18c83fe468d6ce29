/* An engine in the snapshot: its health, and its table of ranks. */
#pragma once

#include "engine/engine.h"
#include "format/long_json.h"

/* All but its ranks, which can be many. */
json_t *snapshot_engine(const struct engine *engine);

json_t *snapshot_rank(struct long_json *json, const struct rank *rank);

/* What a producer is in the middle of. A `now_ns` of 0, for one that has ended, gives no lengths of time. */
json_t *snapshot_activity(const struct activity *activity, uint64_t now_ns);

/* What is wrong with an engine, in a sentence; null if nothing is. */
json_t *snapshot_problem(const struct engine *engine);
