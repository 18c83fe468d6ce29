/* One model of /history, under the snapshot's keys. */
#pragma once

#include "format/json.h"
#include "history/span.h"

json_t *span_model_json(const struct model_sums *model, bool with_buckets);
