#include "inference/model.h"

#include "base/alloc.h"
#include "inference/energy.h"
#include "inference/scheduler.h"
#include "inference/speculation.h"
#include "inference/vllm.h"

#include <utlist.h>

const char *const OUTCOME_NAMES[OUTCOME_COUNT] = {"completed", "length", "cancelled", "timeout", "error", "abandoned"};

/* Runs of the catalog whose counters and histograms appear as one, so that a ratio or a rate has
 * all its parts from the start. An engine that never speculates shows nothing about speculation. */
static const struct group {
    enum metric first, last;
} GROUPS[] = {{METRIC_STEP_DURATION, METRIC_STEP_GAP},
              {METRIC_PROMPT_TOKENS, METRIC_WITHIN_SLO},
              {METRIC_TICKS, METRIC_BATCH_SIZE},
              {METRIC_PREFIX_QUERIED, METRIC_PREFIX_HIT},
              {METRIC_VERIFIES, METRIC_ACCEPTED}};

struct inference *inference_new(const struct inference_settings *settings, struct store *store) {
    struct inference *inference = alloc_zeroed(sizeof *inference);
    *inference = (struct inference){.settings = settings, .store = store};
    return inference;
}

void inference_free(struct inference *inference) {
    struct model *model = inference->models;
    energy_free(inference);
    HASH_CLEAR(hh, inference->models);
    for (struct model *next; model; model = next) {
        next = model->hh.next;
        for (size_t i = 0; i < METRIC_COUNT; i++)
            free(model->recent[i]);
        speculation_free(model);
        vllm_free(model);
        free(model->labels);
        free(model);
    }
    free(inference);
}

void inference_refresh(struct inference *inference, uint64_t now_ns) {
    for (struct model *model = inference->models; model; model = model->hh.next) {
        scheduler_refresh(model, epoch_at(now_ns));
        if (model->vllm)
            vllm_refresh(model);
    }
}

struct series *model_labelled(struct model *model, enum metric metric, const char *const *values) {
    struct series *series = store_builtin(model->inference->store, metric, model->labels, values);
    if (series != series->family->overflow)
        series->owner = model;
    return series;
}

static void show_one(struct model *model, enum metric metric) {
    const struct inference_settings *settings = model->inference->settings;
    if (metric == METRIC_REQUESTS) {
        for (size_t i = 0; i < OUTCOME_COUNT; i++)
            model->outcomes[i] = model_labelled(model, metric, &OUTCOME_NAMES[i]);
    } else if (!*CATALOG[metric].labels &&
               (metric != METRIC_WITHIN_SLO || settings->slo_ttft_ns || settings->slo_tpot_ns)) {
        model->series[metric] = model_labelled(model, metric, NULL);
        if (CATALOG[metric].type != TYPE_HISTOGRAM)
            model->recent[metric] = alloc_zeroed(sizeof(struct window));
    }
}

struct series *model_show(struct model *model, enum metric metric) {
    struct group group = {metric, metric};
    for (size_t i = 0; i < COUNT_OF(GROUPS); i++)
        if (metric >= GROUPS[i].first && metric <= GROUPS[i].last)
            group = GROUPS[i];
    if (!model->series[group.first])
        for (enum metric member = group.first; member <= group.last; member++)
            show_one(model, member);
    return model->series[metric];
}

void engine_observe(struct engine *engine, enum metric metric, double value, uint32_t weight) {
    histogram_observe(model_series(engine->model, metric)->histogram, value, weight, engine->epoch);
    if (engine->model->vllm)
        vllm_observe(engine, metric, value);
}

static struct model *find_model(struct inference *inference, struct labels *labels, bool create) {
    struct buffer key = {0};
    struct model *model;
    /* With the daemon's labels too, so that two models never come to the same series. */
    labels_add_packed(labels, inference->store->settings->labels.bytes);
    labels_pack(labels, &key);
    HASH_FIND(hh, inference->models, key.bytes, key.size, model);
    if (!model && create) {
        model = alloc_zeroed(sizeof *model);
        model->inference = inference;
        model->labels = copy_bytes(key.bytes, key.size);
        model->name = labels_find(model->labels, "model_name");
        model->since_ns = UINT64_MAX;
        if (inference->settings->compat == COMPAT_VLLM)
            vllm_start(model);
        HASH_ADD_KEYPTR(hh, inference->models, model->labels, key.size, model);
    }
    buffer_free(&key);
    return model;
}

struct model *inference_model(struct inference *inference, struct labels *identity) {
    struct model *model =
        find_model(inference, identity, HASH_COUNT(inference->models) < inference->settings->max_models);
    if (model)
        return model;
    loss_count(inference->store, LOSS_MODEL_LIMIT, 1, NULL, NULL);
    return find_model(inference, &(struct labels){1, {{"overflow", "true"}}}, true);
}

void engine_attach(struct engine *engine, struct inference *inference, const char *name, const char *labels,
                   uint64_t since_ns) {
    struct labels identity = {0};
    if (*name)
        labels_add(&identity, "model_name", name);
    labels_add_packed(&identity, labels);
    struct model *model = inference_model(inference, &identity);
    if (model->since_ns == UINT64_MAX)
        model->since_ns = since_ns;
    if (*name)
        model_show(model, METRIC_GENERATED_TOKENS);
    engine->model = model;
    DL_APPEND(model->engines, engine);
}

void engine_detach(struct engine *engine) {
    if (!engine->model)
        return;
    energy_engine_gone(engine);
    scheduler_update(engine, NULL);
    DL_DELETE(engine->model->engines, engine);
    engine->model = NULL;
}

double model_recent(const struct model *model, enum metric metric, uint64_t now_ns) {
    return model->recent[metric] ? window_sum(model->recent[metric], epoch_at(now_ns)) : 0;
}

double model_rate(const struct model *model, enum metric metric, uint64_t now_ns) {
    double amount = model_recent(model, metric, now_ns);
    return amount > 0 ? ratio(amount, window_seconds(now_ns, model->since_ns)) : 0;
}
