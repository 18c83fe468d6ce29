#include "engine/scheduler.h"

#include "engine/model_series.h"

/* The model's sum, with this producer's part in it replaced by `state`. */
static struct scheduler_state sum_with(const struct producer *producer, const struct scheduler_state *state) {
    const struct scheduler_state *sum = &producer->model->scheduler;
    const struct scheduler_state *old = &producer->scheduler;
#define REPLACED(field) (sum->field - old->field + state->field)
    return (struct scheduler_state){REPLACED(publishers), REPLACED(waiting),  REPLACED(running),
                                    REPLACED(prefilling), REPLACED(swapped),  REPLACED(kv_free),
                                    REPLACED(kv_total),   REPLACED(ssm_used), REPLACED(ssm_total)};
#undef REPLACED
}

void scheduler_set(struct producer *producer, const struct scheduler_state *state, uint32_t kv_block_tokens) {
    if (state->publishers)
        producer->model->kv_block_tokens = kv_block_tokens;
    producer->model->scheduler = sum_with(producer, state);
    producer->scheduler = *state;
}

static struct window *peaks(struct model *model, enum metric metric) {
    model_series(model, metric);
    return model->recent[metric];
}

void scheduler_note_peaks(struct producer *producer, const struct scheduler_state *state) {
    struct scheduler_state sum = sum_with(producer, state);
    window_raise(peaks(producer->model, METRIC_WAITING_PEAK), producer->epoch, (double)sum.waiting);
    if (sum.kv_total)
        window_raise(peaks(producer->model, METRIC_KV_USAGE_PEAK), producer->epoch, scheduler_kv_usage(&sum));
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
    publish_with_peak(model, METRIC_KV_USAGE, METRIC_KV_USAGE_PEAK, sum->kv_total, scheduler_kv_usage(sum), epoch);
    publish(model, METRIC_SSM_USED, sum->ssm_total, (double)sum->ssm_used);
    publish(model, METRIC_SSM_CAPACITY, sum->ssm_total, (double)sum->ssm_total);
}
