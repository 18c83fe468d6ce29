/* A model's own series, for the files of engine/ to record into. */
#pragma once

#include "engine/engine.h"
#include "store/store.h"

/* Makes a metric show, at 0 if it is new. Metrics that belong together are shown together. */
struct series *model_show(struct model *model, enum metric metric);

/* A series with labels of its own; `values` are in the catalog's order. It lasts as long as the model,
 * unless the metric is METRIC_LIMITED: then the caller has a hold, to release when the model ends. */
struct series *model_labelled(struct model *model, enum metric metric, const char *const *values);

/* A gauge of one engine, with a hold for the caller to release. */
struct series *engine_hold_gauge(const struct engine *engine, enum metric metric);

/* Has the model take over a hold on a series, until it is forgotten. */
void model_fix(struct model *model, struct series *series);

/* Whether the settings give a model this metric at all. */
bool model_metric_is_enabled(const struct model_settings *settings, enum metric metric);

static inline struct series *model_series(struct model *model, enum metric metric) {
    return model->series[metric] ? model->series[metric] : model_show(model, metric);
}

static inline void model_add(struct model *model, enum metric metric, double amount, uint64_t epoch) {
    counter_add(model_series(model, metric), amount);
    window_add(model->recent[metric], epoch, amount);
}

static inline void producer_add(struct producer *producer, enum metric metric, uint64_t amount) {
    model_add(producer->model, metric, (double)amount, producer->epoch);
}
