#include "otlp/otlp.h"

#include "otlp/headers.h"

enum { STOP_PATIENCE_MS = 5000, STOP_CHECK_MS = 2 };

static bool exports(const struct otlp *otlp, enum otlp_signal signal) {
    return otlp_exports(otlp->context.settings, signal);
}

bool otlp_open(struct otlp *otlp, const struct otlp_settings *settings, struct buffer *error) {
    const struct buffer *warnings = &settings->warnings;
    *otlp = (struct otlp){.context.settings = settings};
    for (size_t at = 0; at < warnings->size; at += strlen(warnings->bytes + at) + 1)
        LOG(LOG_LEVEL_WARN, warnings->bytes + at, LOG_ABOUT_EXPORT);
    return !settings->is_on || secret_load(&otlp->context.headers_file, &HEADERS_FILE, settings->headers_file, error);
}

void otlp_close(struct otlp *otlp) {
    secret_free(&otlp->context.headers_file);
}

void otlp_reload(struct otlp *otlp, uv_loop_t *loop) {
    secret_reload(&otlp->context.headers_file, loop);
}

void otlp_start(struct otlp *otlp, uv_loop_t *loop, struct pipeline *pipeline) {
    if (!otlp->context.settings->is_on)
        return;
    otlp->context.store = pipeline->store;
    transfers_start(&otlp->context.transfers, loop);
    if (exports(otlp, SIGNAL_TRACES))
        trace_export_start(&otlp->traces, &otlp->context, pipeline->models);
    if (exports(otlp, SIGNAL_METRICS))
        metric_export_start(&otlp->metrics, &otlp->context, pipeline);
}

static void on_stop_check(uv_timer_t *timer) {
    const struct otlp *otlp = timer->data;
    uint64_t by_ns = otlp->stop_by_ns;
    bool is_done = (trace_export_is_done(&otlp->traces) || courier_waits_until(&otlp->traces.courier, by_ns)) &&
                   (metric_export_is_done(&otlp->metrics) || courier_waits_until(&otlp->metrics.courier, by_ns));
    bool is_late = !is_done && monotonic_ns() >= by_ns;
    if (is_late)
        LOG(LOG_LEVEL_WARN, "stopping while the OTLP receiver has not answered", LOG_ABOUT_EXPORT);
    if (is_done || is_late)
        uv_stop(timer->loop);
}

void otlp_finish(struct otlp *otlp) {
    if (!otlp->context.settings->is_on)
        return;
    uv_loop_t *loop = otlp->context.transfers.timer.loop;
    if (exports(otlp, SIGNAL_TRACES))
        trace_export_hurry(&otlp->traces);
    if (exports(otlp, SIGNAL_METRICS))
        metric_export_hurry(&otlp->metrics);
    otlp->stop_by_ns = monotonic_ns() + STOP_PATIENCE_MS * NS_PER_MS;
    uv_timer_init(loop, &otlp->stop_check);
    otlp->stop_check.data = otlp;
    uv_timer_start(&otlp->stop_check, on_stop_check, STOP_CHECK_MS, STOP_CHECK_MS);
    uv_run(loop, UV_RUN_DEFAULT);

    uv_close((uv_handle_t *)&otlp->stop_check, NULL);
    if (exports(otlp, SIGNAL_TRACES))
        trace_export_stop(&otlp->traces);
    if (exports(otlp, SIGNAL_METRICS))
        metric_export_stop(&otlp->metrics);
    transfers_stop(&otlp->context.transfers);
    /* So that what was given up is among the totals that are saved. */
    store_refresh(otlp->context.store);
}
