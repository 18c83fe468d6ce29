/* What several commands ask of a snapshot's models, producers and losses. The texts are scratch. */
#pragma once

#include "cli/figures.h"

/* Whether this key of a snapshot's losses counts what a healthy daemon does. */
bool is_routine_count(const char *key);

/* Whether a proxy recorded this model, engine, producer or request. */
bool is_proxied(const json_t *subject);
/* The share of a model's generated tokens that a proxy estimated, or NaN. */
double estimated_share(const json_t *model);
/* What goes before its token rate: a ~ if a tenth or more were estimated. */
const char *estimate_mark(const json_t *model);

/* {a="1",b="2"}, or nothing for no labels. */
const char *labels_text(const json_t *labels);
/* The name and labels of one of a snapshot's models or producers. */
const char *model_text(const json_t *model);
/* What the requests of a proxy's model with no name are; NULL for any other model. */
const char *unknown_model_text(const json_t *model);
/* Whether two of a daemon's models, engines or requests have the same model name; and the same labels too. */
bool is_same_model_name(const json_t *one, const json_t *other);
bool is_same_model(const json_t *one, const json_t *other);

/* The snapshot's entry for the producer that has this segment, or NULL. */
const json_t *snapshot_producer(const json_t *snapshot, const char *segment);
