/* A model gathers the inference metrics of every producer that shares its name and labels. An engine
 * is one live producer's part in it. Models stay when their engines go, as their counts do. */
#pragma once

#include "store/store.h"

/* The first five are the protocol's. */
enum outcome {
    OUTCOME_COMPLETED,
    OUTCOME_LENGTH,
    OUTCOME_CANCELLED,
    OUTCOME_TIMEOUT,
    OUTCOME_ERROR,
    OUTCOME_ABANDONED,
    OUTCOME_COUNT
};
extern const char *const OUTCOME_NAMES[OUTCOME_COUNT];

enum compat { COMPAT_NONE, COMPAT_VLLM };

struct inference_settings {
    uint64_t slo_ttft_ns, slo_tpot_ns; /* 0 for no objective */
    uint64_t max_models;
    int compat;
};

struct inference {
    const struct inference_settings *settings;
    struct store *store;
    struct energy *energy;
    struct model *models; /* in the order that they appeared */
};

/* One engine's state, or the sum over a model's. A pair that is not measured is 0 and 0. */
struct scheduler_state {
    uint64_t publishers, waiting, running, prefilling, swapped, kv_free, kv_total, ssm_used, ssm_total;
};

struct model {
    struct inference *inference;
    const char *name; /* NULL for none */
    char *labels;     /* packed, model_name among them */
    /* By metric, for those with no labels of their own; NULL until first used. */
    struct series *series[METRIC_COUNT];
    struct window *recent[METRIC_COUNT];
    struct series *outcomes[OUTCOME_COUNT];
    struct speculation *speculation;
    struct vllm_mirror *vllm;
    struct model_energy *energy;
    struct scheduler_state scheduler;
    uint64_t kv_block_tokens;
    uint64_t since_ns; /* from when its windows hold everything */
    struct engine *engines;
    UT_hash_handle hh;
};

struct engine {
    struct model *model;
    /* Set before each batch of records. Their times are on the producer's clock, like `now_ns`. */
    uint64_t now_ns, epoch;
    uint64_t clock_offset_ns; /* the producer's clock less ours, modulo 2^64 */
    struct scheduler_state scheduler;
    uint64_t open_requests;
    struct engine_energy *energy;
    struct engine *prev, *next;
};

struct inference *inference_new(const struct inference_settings *settings, struct store *store);
void inference_free(struct inference *inference);

/* Brings the gauges that derive from other state up to date, before they are read. */
void inference_refresh(struct inference *inference, uint64_t now_ns);

/* Finds or makes the model with these labels, to which it adds the daemon's. */
struct model *inference_model(struct inference *inference, struct labels *identity);

/* Joins the model of this name (empty for none) and these packed labels. */
void engine_attach(struct engine *engine, struct inference *inference, const char *name, const char *labels,
                   uint64_t since_ns);
void engine_detach(struct engine *engine);

/* Why times that should be in order and in the past give no sample, or LOSS_NONE. */
static inline enum loss engine_check_times(const struct engine *engine, const uint64_t *times, size_t count) {
    /* The allowance covers clocks that are derived from ours, such as a GPU's. */
    uint64_t latest = engine->now_ns + NS_PER_SECOND;
    for (size_t i = 0; i < count; i++)
        if (times[i] - 1 >= latest)
            return times[i] ? LOSS_FUTURE_TIME : LOSS_ZERO_TIME;
    for (size_t i = 1; i < count; i++)
        if (times[i] < times[i - 1])
            return LOSS_ORDER;
    return LOSS_NONE;
}

/* Makes a metric show, at 0 if it is new. Metrics that belong together are shown together. */
struct series *model_show(struct model *model, enum metric metric);
/* A series with labels of its own; `values` are in the catalog's order. Keep the result. */
struct series *model_labelled(struct model *model, enum metric metric, const char *const *values);

static inline struct series *model_series(struct model *model, enum metric metric) {
    return model->series[metric] ? model->series[metric] : model_show(model, metric);
}

static inline void engine_add(struct engine *engine, enum metric metric, uint64_t amount) {
    model_series(engine->model, metric)->value += (double)amount;
    window_add(engine->model->recent[metric], engine->epoch, (double)amount);
}

void engine_observe(struct engine *engine, enum metric metric, double value, uint32_t weight);

/* A counter's growth in the last 60 s, and that as a rate. Both are 0 for one that does not show. */
double model_recent(const struct model *model, enum metric metric, uint64_t now_ns);
double model_rate(const struct model *model, enum metric metric, uint64_t now_ns);

/* NaN, which stands for "not measured", when there is nothing to divide by. */
static inline double ratio(double part, double whole) {
    return whole > 0 ? part / whole : NAN;
}
