/* Sampling into a model's histograms, and those that mirror them under vLLM's names. */
#pragma once

#include "engine/model_series.h"
#include "engine/vllm.h"

/* Returns whether a mirror took the sample too. */
static inline bool observe(struct producer *producer, enum metric metric, double value, uint32_t weight) {
    histogram_observe(model_series(producer->model, metric)->histogram, value, weight, producer->epoch);
    return producer->model->vllm && vllm_observe(producer, metric, value, weight);
}

static inline void observe_ns(struct producer *producer, enum metric metric, uint64_t ns) {
    observe(producer, metric, ns_to_seconds(ns), 1);
}
