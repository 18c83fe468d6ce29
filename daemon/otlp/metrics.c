#include "otlp/metrics.h"

#include "store/exemplars.h"

/* A batch ends with the point that passes this, and is to stay within the 1 MiB that nginx allows by default. */
enum { BATCH_BYTES = 896 << 10, STEPS_BETWEEN_LOOKS = 16 };

/* Totals that are on their way. It has a reference to its series. */
struct unconfirmed {
    const struct series *series;
    struct sent_totals totals;
    struct unconfirmed *next;
};

static const struct otlp_settings *settings_of(const struct metric_export *export) {
    return export->collector.settings;
}

/* What has been seen is not counted again in the overflow series when its own is forgotten. A delta will arrive
 * some time, but totals may be given up. */
static void note_seen(struct metric_export *export, const struct point *point) {
    const struct series *series = point->series;
    if (point->is_delta)
        series_mark_seen(series);
    if (!series_has_unseen(series))
        return;
    const struct amounts *amounts = &point->amounts;
    struct unconfirmed *sent = alloc_zeroed(sizeof *sent);
    sent->series = series;
    sent->totals.value = series->histogram ? amounts->samples.moments.sum : amounts->value;
    sent->totals.classic = series->histogram ? classic_copy(series, amounts->classic) : NULL;
    series_reference(series);
    LL_PREPEND(export->unconfirmed, sent);
    if (!export->courier.is_failing)
        series_expect_seen(series, &sent->totals);
}

static void confirm_batch(struct metric_export *export, bool was_accepted) {
    while (export->unconfirmed) {
        struct unconfirmed *sent = export->unconfirmed;
        export->unconfirmed = sent->next;
        if (was_accepted)
            series_mark_seen_as(sent->series, &sent->totals);
        series_expect_seen(sent->series, NULL);
        series_unreference(sent->series);
        free(sent->totals.classic);
        free(sent);
    }
}

static void on_point(void *data, const struct point *point) {
    struct metric_export *export = data;
    if (export->is_given_up) {
        courier_count_late(&export->courier, 1);
        return;
    }
    metric_writer_add(&export->writer, point);
    note_seen(export, point);
}

static void begin_round(struct metric_export *export) {
    const struct otlp_settings *settings = settings_of(export);
    struct exemplar_choice *exemplars = &export->writer.exemplars;
    exemplars->after = exemplars->last;
    if (settings->exemplars != EXEMPLARS_NONE)
        exemplars->last = store_last_exemplar(export->pipeline->store);
    exemplars->needs_trace = settings->exemplars == EXEMPLARS_TRACED;
    /* The next round makes up for totals, but nothing would for a delta. While one waits, the store counts on. */
    uint64_t allowed_ns = settings->routes[SIGNAL_METRICS].export_ms * NS_PER_MS;
    export->deadline_ns = otlp_sends_deltas(settings) ? NO_DEADLINE : monotonic_ns() + allowed_ns;
    export->stage = EXPORT_COLLECTING;
    collector_begin_round(&export->collector, !export->is_given_up);
    export->is_given_up = false;
}

/* Returns whether the batch is full, or the round over. */
static bool collect_some(struct metric_export *export) {
    uint64_t until_ns = monotonic_ns() + OTLP_TURN_NS;
    for (size_t steps = 1; collector_has_more(&export->collector) && export->writer.items.size < BATCH_BYTES; steps++) {
        collector_step(&export->collector, on_point, export);
        if (steps % STEPS_BETWEEN_LOOKS == 0 && monotonic_ns() >= until_ns)
            return false;
    }
    return true;
}

static void send_batch(struct metric_export *export) {
    struct metric_writer *writer = &export->writer;
    metric_writer_close(writer);
    if (writer->point_count)
        courier_send(&export->courier, &writer->items, writer->point_count, export->deadline_ns);
    writer->point_count = 0;
    if (!collector_has_more(&export->collector))
        export->stage = EXPORT_RESTING;
}

static void on_work(uv_idle_t *worker) {
    struct metric_export *export = worker->data;
    if (!courier_is_ready(&export->courier) || (export->stage == EXPORT_RESTING && !export->is_due)) {
        uv_idle_stop(worker);
    } else if (export->stage == EXPORT_RESTING) {
        export->is_due = false;
        export->ticket = pipeline_ask_refresh(export->pipeline);
        export->stage = EXPORT_REFRESHING;
    } else if (export->stage == EXPORT_REFRESHING) {
        if (pipeline_refresh(export->pipeline, export->ticket, OTLP_TURN_NS))
            begin_round(export);
    } else if (collect_some(export)) {
        send_batch(export);
    }
}

static void on_failure(struct courier *courier) {
    const struct metric_export *export = CONTAINER_OF(courier, struct metric_export, courier);
    for (const struct unconfirmed *sent = export->unconfirmed; sent; sent = sent->next)
        series_expect_seen(sent->series, NULL);
}

static void on_ready(struct courier *courier) {
    struct metric_export *export = CONTAINER_OF(courier, struct metric_export, courier);
    bool is_out_of_time = export->stage == EXPORT_COLLECTING && monotonic_ns() >= export->deadline_ns;
    confirm_batch(export, !courier->is_failing);
    export->is_given_up = courier->was_late || is_out_of_time;
    uv_idle_start(&export->worker, on_work);
}

static void on_due(uv_timer_t *timer) {
    struct metric_export *export = timer->data;
    export->is_due = true;
    uv_idle_start(&export->worker, on_work);
}

void metric_export_start(struct metric_export *export, struct otlp_context *context, struct pipeline *pipeline) {
    uv_loop_t *loop = context->transfers.timer.loop;
    uint64_t period_ms = context->settings->routes[SIGNAL_METRICS].period_ms;
    *export = (struct metric_export){.pipeline = pipeline};
    courier_start(&export->courier, context, SIGNAL_METRICS, on_ready);
    export->courier.on_failure = on_failure;
    collector_start(&export->collector, context->settings, pipeline->store);
    uv_timer_init(loop, &export->timer);
    uv_idle_init(loop, &export->worker);
    export->timer.data = export;
    export->worker.data = export;
    uv_timer_start(&export->timer, on_due, period_ms, period_ms);
}

void metric_export_hurry(struct metric_export *export) {
    uv_timer_stop(&export->timer);
    courier_hurry(&export->courier);
    on_due(&export->timer);
}

bool metric_export_is_done(const struct metric_export *export) {
    return export->stage == EXPORT_RESTING && !export->is_due && !export->courier.item_count;
}

static void give_up_round(struct metric_export *export) {
    export->is_given_up = true;
    while (collector_has_more(&export->collector))
        collector_step(&export->collector, on_point, export);
}

void metric_export_stop(struct metric_export *export) {
    courier_count_late(&export->courier, export->writer.point_count);
    give_up_round(export);
    if (export->is_due || export->stage == EXPORT_REFRESHING) {
        collector_begin_round(&export->collector, true);
        give_up_round(export);
    }
    confirm_batch(export, !export->courier.is_failing && !export->courier.item_count && !export->writer.point_count);
    courier_stop(&export->courier);
    collector_stop(&export->collector);
    buffer_free(&export->writer.items);
    uv_close((uv_handle_t *)&export->timer, NULL);
    uv_close((uv_handle_t *)&export->worker, NULL);
}
