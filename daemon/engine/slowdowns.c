#include "engine/slowdowns.h"

#include "engine/explainer.h"
#include "engine/incidents.h"
#include "engine/model_series.h"

static void report_change(const struct engine *engine, bool has_begun, const struct slowdown *slowdown) {
    const char *phase = names_text(&engine_timeline(engine)->phases, slowdown->phase);
    const char *ending =
        slowdown->was_accepted ? "a slowdown has lasted, and is now the usual speed" : "a slowdown is over";
    LOG(has_begun ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, has_begun ? "steps have slowed down" : ending,
        LOG_TEXT("model_name", engine->model->name), LOG_TEXT("pid", engine_subject(engine)->pid_label),
        LOG_TEXT("group", engine->group), LOG_NUMBER("ratio", round(slowdown->ratio * 100) / 100),
        LOG_TEXT("phase", phase), LOG_INTEGER("since_unix_seconds", unix_seconds_at(slowdown->since_ns)));
    incidents_note_slowdown(engine, has_begun, slowdown, phase);
}

void slowdowns_show(struct engine *engine) {
    struct explainer *explainer = engine->explainer;
    const struct slowdown_watch *watch = &explainer->timeline.judge.slowdowns;
    if (!engine->reports_batches)
        return;
    uint64_t begun = watch->begun_count - explainer->slowdowns_begun;
    const struct slowdown *latest =
        watch->is_on || !watch->past_count ? &watch->current : &watch->past[watch->past_count - 1];
    counter_add(model_series(engine->model, METRIC_SLOWDOWNS), (double)begun);
    if (begun)
        report_change(engine, true, latest);
    if (!watch->is_on && (begun || explainer->was_slowed))
        report_change(engine, false, latest);
    explainer->slowdowns_begun = watch->begun_count;
    explainer->was_slowed = watch->is_on;
    if (!engine_has_loop(engine))
        return;
    if (!engine->slowdown_gauge)
        engine->slowdown_gauge = engine_hold_gauge(engine, METRIC_ENGINE_SLOWDOWN);
    gauge_set(engine->slowdown_gauge, watch->is_on ? round(watch->current.ratio * 1000) / 1000 : 1);
}
