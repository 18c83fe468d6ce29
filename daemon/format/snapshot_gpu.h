/* The snapshot's figures about GPUs and energy. */
#pragma once

#include "format/long_json.h"
#include "format/view.h"

/* The section "gpu". */
json_t *snapshot_gpu(const struct view *view);

/* Adds "gpu" and "energy" to a model's object. */
void snapshot_model_gpu(struct long_json *json, json_t *object, const struct model *model);
