#include "service/beat.h"
#include "base/array.h"

#define TURN_NS (2 * NS_PER_MS)

/* Of a pack's metric, over all its series. Resident memory includes the other pools, so the two are
 * never added. */
enum statistic { VALUE, COUNT, SUM, MEAN, RESIDENT_POOL, OTHER_POOLS };

static const struct pack_figure {
    const char *key, *metric;
    enum statistic statistic;
} PACK_FIGURES[] = {
    {"kvcache.admissions", "kvcache_index_admissions_total", VALUE},
    {"kvcache.evictions", "kvcache_index_evictions_total", VALUE},
    {"kvcache.lookups", "kvcache_index_lookup_requests_total", VALUE},
    {"kvcache.keys", "kvcache_index_lookup_keys_total", VALUE},
    {"kvcache.hits", "kvcache_index_lookup_hits_total", VALUE},
    {"kvcache.max_pod_hits", "kvcache_index_max_pod_hit_count_total", VALUE},
    {"kvcache.latency_count", "kvcache_index_lookup_latency_seconds", COUNT},
    {"kvcache.latency_sum_seconds", "kvcache_index_lookup_latency_seconds", SUM},
    {"kvcache.latency_mean_seconds", "kvcache_index_lookup_latency_seconds", MEAN},
    {"wva.current_replicas", "wva_current_replicas", VALUE},
    {"wva.desired_replicas", "wva_desired_replicas", VALUE},
    {"wva.scalings", "wva_replica_scaling_total", VALUE},
    {"wva.models_processed", "wva_models_processed_total", VALUE},
    {"wva.optimization_mean_seconds", "wva_optimization_duration_seconds", MEAN},
    {"tensor.operations", "infermeter_tensor_operations_total", VALUE},
    {"tensor.matmul_flops", "infermeter_tensor_matmul_flops_total", VALUE},
    {"tensor.matmul_seconds", "infermeter_tensor_matmul_seconds_total", VALUE},
    {"tensor.errors", "infermeter_tensor_errors_total", VALUE},
    {"tensor.memory_bytes", "infermeter_tensor_memory_bytes", OTHER_POOLS},
    {"tensor.resident_bytes", "infermeter_tensor_memory_bytes", RESIDENT_POOL},
};

/* Adds a field, which owns its key, unless the figure was not measured. */
static void add(struct buffer *fields, const char *prefix, const char *name, double value) {
    if (isnan(value))
        return;
    struct buffer key = {0};
    buffer_printf(&key, "%s%s", prefix, name);
    char rounded[32];
    snprintf(rounded, sizeof rounded, "%.4g", value);
    *ARRAY_APPEND(struct log_field, *fields) =
        LOG_NUMBER(buffer_text(&key), fabs(value) < 1000 ? strtod(rounded, NULL) : round(value));
}

static double recent_quantile(const struct series *series, double q, uint64_t now_ns) {
    if (!series)
        return NAN;
    struct distribution recent = histogram_recent(series->histogram, epoch_at(now_ns));
    double value = distribution_quantile(&recent, q);
    distribution_free(&recent);
    return value;
}

/* Keys start with the model's name, and then with the values of any labels of its producers. */
static void add_model(struct buffer *fields, const struct model *model, uint64_t now_ns) {
    const char *daemon_labels = store_labels(model->models->store);
    const char *packed = model->labels;
    struct buffer text = {0};
    buffer_printf(&text, "%s.", model->name ? model->name : "model");
    for (struct label label; labels_next(&packed, &label);)
        if (label.value != model->name && !labels_find(daemon_labels, label.name))
            buffer_printf(&text, "%s.", label.value);
    const char *prefix = buffer_text(&text);
    add(fields, prefix, "tokens_per_second", model_rate(model, METRIC_GENERATED_TOKENS, now_ns));
    add(fields, prefix, "generated_tokens", series_value(model->series[METRIC_GENERATED_TOKENS]));
    add(fields, prefix, "waiting", series_value(model->series[METRIC_WAITING]));
    add(fields, prefix, "running", series_value(model->series[METRIC_RUNNING]));
    add(fields, prefix, "kv_cache_usage_ratio", series_value(model->series[METRIC_KV_USAGE]));
    add(fields, prefix, "ttft_p99_seconds", recent_quantile(model->series[METRIC_TTFT], 0.99, now_ns));
    add(fields, prefix, "itl_p99_seconds", recent_quantile(model->series[METRIC_ITL], 0.99, now_ns));
    add(fields, prefix, "acceptance_rate",
        ratio(model_recent(model, METRIC_ACCEPTED, now_ns), model_recent(model, METRIC_DRAFTED, now_ns)));
    add(fields, prefix, "prefix_hit_ratio",
        ratio(model_recent(model, METRIC_PREFIX_HIT, now_ns), model_recent(model, METRIC_PREFIX_QUERIED, now_ns)));
    buffer_free(&text);
}

static bool counts_towards(const struct series *series, enum statistic statistic) {
    if (!series_is_present(series))
        return false;
    if (statistic != RESIDENT_POOL && statistic != OTHER_POOLS)
        return true;
    const char *pool = labels_find(series->labels, "pool");
    return (pool && strcmp(pool, "resident") == 0) == (statistic == RESIDENT_POOL);
}

static double pack_figure(const struct store *store, const struct pack_figure *figure) {
    const struct family *family = store_find_family(store, figure->metric);
    double count = 0;
    double sum = 0;
    bool measured = false;
    for (const struct series *series = family ? family->series : NULL; series; series = series->hh.next) {
        if (!counts_towards(series, figure->statistic))
            continue;
        measured = true;
        count += series->histogram ? (double)histogram_count(series->histogram) : 0;
        sum += series->histogram ? histogram_sum(series->histogram) : series_value(series);
    }
    if (!measured)
        return NAN;
    return figure->statistic == COUNT ? count : figure->statistic == MEAN ? ratio(sum, count) : sum;
}

static void add_totals(struct buffer *fields, const struct view *view) {
    double dropped = 0;
    for (enum loss loss = LOSS_NONE + 1; loss < LOSS_COUNT; loss++)
        dropped += LOSSES[loss].metric == METRIC_RECORDS_DROPPED ? store_loss_total(view->store, loss) : 0;
    add(fields, "", "producers", series_value(store_own_series(view->store, METRIC_PRODUCERS)));
    add(fields, "", "records_dropped", dropped);
}

static void free_fields(struct buffer *fields) {
    ARRAY_EACH(struct log_field, field, *fields)
        free((char *)field->key);
    buffer_free(fields);
}

/* Adds the packs' figures, logs the line, and frees its fields. */
static void finish_line(struct buffer *fields, const struct view *view, const char *message) {
    for (size_t i = 0; i < COUNT_OF(PACK_FIGURES); i++)
        add(fields, "", PACK_FIGURES[i].key, pack_figure(view->store, &PACK_FIGURES[i]));
    log_write(&(struct log_event){LOG_LEVEL_INFO, 0, message, ARRAY_ITEMS(struct log_field, *fields),
                                  ARRAY_COUNT(struct log_field, *fields)});
    free_fields(fields);
}

void beat_log_final(const struct view *view) {
    struct buffer fields = {0};
    add_totals(&fields, view);
    for (const struct model *model = view->models->all; model; model = model->hh.next)
        if (model->series[METRIC_GENERATED_TOKENS])
            add_model(&fields, model, monotonic_ns());
    finish_line(&fields, view, "final figures");
}

static bool is_active(const struct model *model, uint64_t now_ns) {
    return model->series[METRIC_GENERATED_TOKENS] &&
           (model->producers || model_recent(model, METRIC_GENERATED_TOKENS, now_ns) > 0);
}

static void on_turn(uv_idle_t *turn) {
    struct beat *beat = turn->data;
    const struct view *view = &beat->pipeline->view;
    if (!beat->fields.size) {
        if (!pipeline_refresh(beat->pipeline, beat->ticket, TURN_NS))
            return;
        add_totals(&beat->fields, view);
    }
    uint64_t start_ns = monotonic_ns();
    for (const struct model *model; (model = model_after(view->models, beat->last_model_id));) {
        uint64_t now_ns = monotonic_ns();
        if (now_ns - start_ns >= TURN_NS)
            return;
        if (is_active(model, now_ns))
            add_model(&beat->fields, model, now_ns);
        beat->last_model_id = model->id;
    }
    finish_line(&beat->fields, view, "beat");
    uv_idle_stop(turn);
}

static void on_beat(uv_timer_t *timer) {
    struct beat *beat = timer->data;
    if (uv_is_active((uv_handle_t *)&beat->turn))
        return;
    beat->ticket = pipeline_ask_refresh(beat->pipeline);
    beat->last_model_id = 0;
    uv_idle_start(&beat->turn, on_turn);
}

void beat_start(struct beat *beat, uv_loop_t *loop, struct pipeline *pipeline, uint64_t interval_ns) {
    uint64_t interval_ms = (interval_ns + NS_PER_MS - 1) / NS_PER_MS;
    *beat = (struct beat){.pipeline = pipeline};
    uv_timer_init(loop, &beat->timer);
    uv_idle_init(loop, &beat->turn);
    beat->timer.data = beat->turn.data = beat;
    if (interval_ms)
        uv_timer_start(&beat->timer, on_beat, interval_ms, interval_ms);
}

void beat_stop(struct beat *beat) {
    uv_close((uv_handle_t *)&beat->timer, NULL);
    uv_close((uv_handle_t *)&beat->turn, NULL);
    free_fields(&beat->fields);
}
