#include "inference/scheduler.h"

#include "inference/records.h"
#include "store/gauge.h"

static bool decode(const uint64_t *words, struct scheduler_state *state) {
    uint64_t kv_total = words[2] >> 32, ssm_total = words[3] >> 32;
    *state = (struct scheduler_state){.publishers = 1,
                                      .waiting = (uint32_t)words[0],
                                      .running = words[0] >> 32,
                                      .prefilling = (uint32_t)words[1],
                                      .swapped = words[1] >> 32,
                                      .kv_free = kv_total ? (uint32_t)words[2] : 0,
                                      .kv_total = kv_total,
                                      .ssm_used = ssm_total ? (uint32_t)words[3] : 0,
                                      .ssm_total = ssm_total};
    return state->kv_free <= kv_total && state->ssm_used <= ssm_total;
}

/* The model's sum, with this engine's part in it replaced by `state`. */
static struct scheduler_state sum_with(const struct engine *engine, const struct scheduler_state *state) {
    const struct scheduler_state *sum = &engine->model->scheduler, *old = &engine->scheduler;
#define REPLACED(field) (sum->field - old->field + state->field)
    return (struct scheduler_state){REPLACED(publishers), REPLACED(waiting),  REPLACED(running),
                                    REPLACED(prefilling), REPLACED(swapped),  REPLACED(kv_free),
                                    REPLACED(kv_total),   REPLACED(ssm_used), REPLACED(ssm_total)};
#undef REPLACED
}

static double kv_usage(const struct scheduler_state *state) {
    return ratio((double)(state->kv_total - state->kv_free), (double)state->kv_total);
}

void scheduler_update(struct engine *engine, const uint64_t *cells) {
    struct scheduler_state state;
    if (!cells || !cells[4] || !decode(cells, &state))
        state = (struct scheduler_state){0};
    else
        engine->model->kv_block_tokens = cells[4] >> 32;
    engine->model->scheduler = sum_with(engine, &state);
    engine->scheduler = state;
}

static struct window *peaks(struct model *model, enum metric metric) {
    model_series(model, metric);
    return model->recent[metric];
}

enum loss scheduler_tick(struct engine *engine, uint64_t argument, const uint64_t *words) {
    (void)argument;
    struct scheduler_state state;
    if (!decode(words, &state))
        return LOSS_SCHEDULER;
    struct scheduler_state sum = sum_with(engine, &state);
    engine_add(engine, METRIC_TICKS, 1);
    if (state.running)
        engine_observe(engine, METRIC_BATCH_SIZE, (double)state.running, 1);
    window_raise(peaks(engine->model, METRIC_WAITING_PEAK), engine->epoch, (double)sum.waiting);
    if (sum.kv_total)
        window_raise(peaks(engine->model, METRIC_KV_USAGE_PEAK), engine->epoch, kv_usage(&sum));
    return LOSS_NONE;
}

static void publish(struct model *model, enum metric metric, bool measured, double value) {
    if (measured || model->series[metric])
        gauge_set(model_series(model, metric), measured ? value : NAN);
}

/* The state that stands now counts towards its peak, however long ago it was published. */
static void publish_with_peak(struct model *model, enum metric metric, enum metric peak, bool measured, double value,
                              uint64_t epoch) {
    publish(model, metric, measured, value);
    publish(model, peak, measured, measured ? fmax(value, window_peak(peaks(model, peak), epoch)) : NAN);
}

void scheduler_refresh(struct model *model, uint64_t epoch) {
    const struct scheduler_state *sum = &model->scheduler;
    /* An engine with a scheduler has requests, and an autoscaler wants to see the first one as a rise. */
    if (sum->publishers)
        model_show(model, METRIC_REQUESTS);
    publish_with_peak(model, METRIC_WAITING, METRIC_WAITING_PEAK, sum->publishers, (double)sum->waiting, epoch);
    publish(model, METRIC_RUNNING, sum->publishers, (double)sum->running);
    publish(model, METRIC_PREFILLING, sum->publishers, (double)sum->prefilling);
    publish(model, METRIC_SWAPPED, sum->publishers, (double)sum->swapped);
    publish(model, METRIC_KV_FREE, sum->kv_total, (double)sum->kv_free);
    publish(model, METRIC_KV_CAPACITY, sum->kv_total, (double)sum->kv_total);
    publish_with_peak(model, METRIC_KV_USAGE, METRIC_KV_USAGE_PEAK, sum->kv_total, kv_usage(sum), epoch);
    publish(model, METRIC_SSM_USED, sum->ssm_total, (double)sum->ssm_used);
    publish(model, METRIC_SSM_CAPACITY, sum->ssm_total, (double)sum->ssm_total);
}
