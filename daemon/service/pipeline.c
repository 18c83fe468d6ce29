#include "service/pipeline.h"

#include "engine/explaining.h"
#include "engine/models.h"

enum { CHART_PERIOD_MS = 1000 };

/* Of the GPUs that report it. */
static double total_watts(const struct gpu *gpu) {
    double total = NAN;
    for (const struct gpu_device *device = gpu_devices(gpu); device; device = device->next) {
        double watts = series_value(device->gauges[GPU_WATTS]);
        if (!isnan(watts))
            total = isnan(total) ? watts : total + watts;
    }
    return total;
}

static void on_chart_timer(uv_timer_t *timer) {
    struct pipeline *pipeline = timer->data;
    if (pipeline->models->producers)
        ingest_drain(pipeline->ingest);
    gpu_refresh(pipeline->gpu);
    charts_sample(&pipeline->charts, pipeline->models, total_watts(pipeline->gpu), monotonic_ns());
}

static void free_parts(struct pipeline *pipeline) {
    charts_free(&pipeline->charts);
    models_free(pipeline->models);
    store_free(pipeline->store);
    recorder_free(pipeline->recorder);
}

bool pipeline_start(struct pipeline *pipeline, uv_loop_t *loop, const struct pipeline_settings *settings,
                    struct buffer *error) {
    *pipeline = (struct pipeline){.recorder = recorder_new(&settings->recorder, error)};
    if (!pipeline->recorder)
        return false;
    pipeline->store = store_new(&settings->store);
    pipeline->models = models_new(&settings->models, pipeline->store);
    pipeline->ingest = ingest_start(loop, &settings->ingest, pipeline->models, pipeline->recorder, error);
    if (!pipeline->ingest) {
        free_parts(pipeline);
        return false;
    }
    process_metrics_start(&pipeline->process, pipeline->store);
    pipeline->scrape_duration = store_hold_builtin(pipeline->store, METRIC_SCRAPE_DURATION, NULL, NULL);
    pipeline->view = (struct view){.store = pipeline->store,
                                   .models = pipeline->models,
                                   .recorder = pipeline->recorder,
                                   .charts = &pipeline->charts,
                                   .channel = settings->ingest.channel,
                                   .started_ns = monotonic_ns()};
    uv_timer_init(loop, &pipeline->chart_timer);
    pipeline->chart_timer.data = pipeline;
    uv_timer_start(&pipeline->chart_timer, on_chart_timer, CHART_PERIOD_MS, CHART_PERIOD_MS);
    return true;
}

static void drain(void *ingest) {
    ingest_drain(ingest);
}

void pipeline_start_gpu(struct pipeline *pipeline, uv_loop_t *loop, const struct gpu_settings *settings) {
    pipeline->gpu = gpu_start(loop, settings, pipeline->models, drain, pipeline->ingest);
    pipeline->view.gpu = pipeline->gpu;
}

bool pipeline_start_history(struct pipeline *pipeline, uv_loop_t *loop, const struct history_settings *settings,
                            struct buffer *error) {
    if (!settings->limit_bytes)
        return true;
    struct history_source source = {pipeline->models, pipeline->view.channel, drain, pipeline->ingest};
    pipeline->history = history_start(loop, settings, &source, error);
    return pipeline->history != NULL;
}

void pipeline_halt(struct pipeline *pipeline) {
    ingest_halt(pipeline->ingest);
    if (pipeline->gpu)
        gpu_halt(pipeline->gpu);
    for (struct engine *engine = pipeline->models->engines; engine; engine = engine->hh.next)
        explaining_finish(engine);
}

void pipeline_stop(struct pipeline *pipeline) {
    /* While the channel is still ours, so that the next daemon finds the file free. */
    if (pipeline->history)
        history_stop(pipeline->history);
    uv_close((uv_handle_t *)&pipeline->chart_timer, NULL);
    if (pipeline->gpu)
        gpu_stop(pipeline->gpu);
    ingest_stop(pipeline->ingest);
    free_parts(pipeline);
}

uint64_t pipeline_ask_refresh(struct pipeline *pipeline) {
    return ingest_ask_refresh(pipeline->ingest);
}

bool pipeline_refresh(struct pipeline *pipeline, uint64_t ticket, uint64_t work_ns) {
    if (!ingest_refresh(pipeline->ingest, ticket, work_ns))
        return false;
    gpu_refresh(pipeline->gpu);
    process_metrics_refresh(&pipeline->process);
    store_refresh(pipeline->store);
    if (pipeline->history)
        pipeline->view.history = history_status(pipeline->history);
    return true;
}

void pipeline_refresh_now(struct pipeline *pipeline) {
    uint64_t ticket = pipeline_ask_refresh(pipeline);
    while (!pipeline_refresh(pipeline, ticket, NS_PER_SECOND))
        continue;
}

void pipeline_count_scrape(struct pipeline *pipeline, uint64_t busy_ns) {
    histogram_observe(pipeline->scrape_duration->histogram, ns_to_seconds(busy_ns), 1, epoch_at(monotonic_ns()));
}
