#pragma once

#include "engine/model.h"
#include "format/long_json.h"

/* One element of the snapshot's "models". Its long lists are left to `json`, which must be empty. */
json_t *snapshot_model(struct long_json *json, const struct model *model);
