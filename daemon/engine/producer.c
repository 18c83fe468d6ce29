#include "engine/producer.h"

#include "engine/models.h"
#include "store/store.h"

/* Two handles in one process, or two pid namespaces, can show the same pid. */
static void choose_pid_label(struct producer *producer, const struct models *models) {
    unsigned suffix = 1;
    for (const struct producer *other = models->producers; other; other = other->hh.next) {
        if (other->pid != producer->pid)
            continue;
        const char *dash = strchr(other->pid_label, '-');
        unsigned taken = dash ? (unsigned)strtoul(dash + 1, NULL, 10) : 1;
        suffix = taken < suffix ? suffix : taken + 1;
    }
    snprintf(producer->pid_label, sizeof producer->pid_label, suffix > 1 ? "%u-%u" : "%u", producer->pid, suffix);
}

void producer_join(struct producer *producer, struct models *models, const char *model_name, uint64_t since_ns) {
    choose_pid_label(producer, models);
    producer->serial = ++models->last_serial;
    producer->active_ns = monotonic_ns();
    engine_attach(&producer->engine, models, model_name, producer->labels, since_ns);
    HASH_ADD(hh, models->producers, serial, sizeof producer->serial, producer);
}

static void hide_health(struct producer *producer) {
    if (!producer->idle_gauge)
        return;
    store_release(producer->idle_gauge);
    store_release(producer->stalled_gauge);
    producer->idle_gauge = NULL;
}

void producer_leave(struct producer *producer) {
    HASH_DEL(producer->engine.model->models->producers, producer);
    hide_health(producer);
    engine_detach(&producer->engine);
}

bool producer_move_to_own_model(struct producer *producer, const char *model_name) {
    bool has_moved = engine_move_to_own_model(&producer->engine, model_name, producer->labels);
    if (has_moved)
        hide_health(producer); /* those gauges name the model */
    return has_moved;
}

static void show_health(struct producer *producer, double idle_seconds) {
    const struct model *model = producer->engine.model;
    if (!producer->idle_gauge) {
        const char *values[] = {model->name, producer->pid_label};
        producer->idle_gauge = store_hold_builtin(model->models->store, METRIC_PRODUCER_IDLE, producer->labels, values);
        producer->stalled_gauge =
            store_hold_builtin(model->models->store, METRIC_PRODUCER_STALLED, producer->labels, values);
    }
    gauge_set(producer->idle_gauge, round(idle_seconds * 1000) / 1000);
    gauge_set(producer->stalled_gauge, producer->is_stalled);
}

bool producer_check_stall(struct producer *producer, uint64_t now_ns) {
    const struct model *model = producer->engine.model;
    const struct scheduler_state *state = &producer->engine.scheduler;
    double idle_seconds = producer_idle_seconds(producer, now_ns);
    bool was_stalled = producer->is_stalled;
    bool is_stalled =
        (state->waiting || state->running) && idle_seconds >= ns_to_seconds(model->models->settings->stall_after_ns);
    if (is_stalled != was_stalled)
        LOG(is_stalled ? LOG_LEVEL_WARN : LOG_LEVEL_INFO,
            is_stalled ? "producer stalled" : "producer no longer stalled", LOG_TEXT("model_name", model->name),
            LOG_TEXT("pid", producer->pid_label), LOG_INTEGER("waiting", state->waiting),
            LOG_INTEGER("running", state->running));
    producer->is_stalled = is_stalled;
    show_health(producer, idle_seconds);
    return is_stalled && !was_stalled;
}

void producers_refresh(struct models *models, uint64_t now_ns) {
    for (struct producer *producer = models->producers; producer; producer = producer->hh.next)
        if (producer->engine.model->engines == &producer->engine)
            model_refresh(producer->engine.model, now_ns);
}
