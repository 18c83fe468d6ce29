#include "engine/model_series.h"

#include "explain/recent.h"

/* Runs of the catalog whose counters and histograms appear as one, so that a ratio or a rate has
 * all its parts from the start. An engine that never speculates shows nothing about speculation. */
static const struct run {
    enum metric first, last;
} RUNS[] = {{METRIC_STEP_DURATION, METRIC_STEP_GAP},    {METRIC_PREFILLED_TOKENS, METRIC_STEP_CONTEXT},
            {METRIC_PROMPT_TOKENS, METRIC_WITHIN_SLO},  {METRIC_PREEMPTIONS, METRIC_PREEMPTED_TIME},
            {METRIC_SENT, METRIC_TRANSFER_TIME},        {METRIC_TICKS, METRIC_BATCH_SIZE},
            {METRIC_PREFIX_QUERIED, METRIC_PREFIX_HIT}, {METRIC_VERIFIES, METRIC_ACCEPTED}};

void model_fix(struct model *model, struct series *series) {
    buffer_add(&model->fixed, &series, sizeof(struct series *));
}

struct series *model_labelled(struct model *model, enum metric metric, const char *const *values) {
    struct series *series = store_hold_builtin(model->models->store, metric, model->labels, values);
    owner_add(&model->owner, series);
    if (!(CATALOG[metric].flags & METRIC_LIMITED))
        model_fix(model, series);
    return series;
}

struct series *engine_hold_gauge(const struct engine *engine, enum metric metric) {
    const char *values[] = {engine->group, engine->group ? NULL : engine_subject(engine)->pid_label};
    return store_hold_builtin(engine->model->models->store, metric, engine->model->labels, values);
}

bool model_metric_is_enabled(const struct model_settings *settings, enum metric metric) {
    bool needs_objective = metric >= METRIC_VERDICTS && metric <= METRIC_WITHIN_SLO;
    return !needs_objective || settings->slo_ttft_ns || settings->slo_tpot_ns;
}

static void show_one(struct model *model, enum metric metric) {
    if (!model_metric_is_enabled(model->models->settings, metric))
        return;
    if (metric == METRIC_REQUESTS) {
        for (size_t i = 0; i < OUTCOME_COUNT; i++)
            model->outcomes[i] = model_labelled(model, metric, &OUTCOME_NAMES[i]);
    } else if (metric == METRIC_VERDICTS) {
        for (size_t i = 0; i < VERDICT_COUNT; i++)
            model->verdicts[i] = model_labelled(model, metric, &VERDICT_NAMES[i]);
        model->recent_verdicts = alloc_zeroed(VERDICT_COUNT * sizeof(struct window));
    } else if (metric == METRIC_REQUEST_PARTS) {
        for (size_t i = 0; i < PART_COUNT; i++)
            model->parts[i] = model_labelled(model, metric, &PART_NAMES[i]);
        model->recent_parts = alloc_zeroed(sizeof *model->recent_parts);
    } else if (!*CATALOG[metric].labels) {
        model->series[metric] = model_labelled(model, metric, NULL);
        if (CATALOG[metric].type != TYPE_HISTOGRAM)
            model->recent[metric] = alloc_zeroed(sizeof(struct window));
    }
}

struct series *model_show(struct model *model, enum metric metric) {
    struct run run = {metric, metric};
    for (size_t i = 0; i < COUNT_OF(RUNS); i++)
        if (metric >= RUNS[i].first && metric <= RUNS[i].last)
            run = RUNS[i];
    if (!model->series[run.first])
        for (enum metric member = run.first; member <= run.last; member++)
            show_one(model, member);
    return model->series[metric];
}
