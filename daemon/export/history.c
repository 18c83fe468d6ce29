#include "export/history.h"

#include "base/alloc.h"
#include "export/json.h"
#include "gpu/gpu.h"
#include "inference/energy.h"
#include "store/gauge.h"

enum { SAMPLES = 300, PERIOD_MS = 1000, MAX_TRACKS = 64 };

/* A chart should show a change as it happens, so its quantiles look back over two slices
 * (5 to 10 s) where the snapshot's look back over twelve. */
enum { CHART_SLICES = 2 };

enum { QUANTILES = 3 };
enum column {
    TOKEN_RATE,
    TTFT,
    ITL = TTFT + QUANTILES,
    STEP = ITL + QUANTILES,
    RUNNING = STEP + QUANTILES,
    WAITING,
    KV_USAGE,
    JOULES_PER_TOKEN,
    COLUMNS
};

#define QUANTILE_KEYS(name) name "_p50_seconds", name "_p90_seconds", name "_p99_seconds"
static const char *const KEYS[COLUMNS] = {
    [TOKEN_RATE] = "tokens_per_second",
    [TTFT] = QUANTILE_KEYS("time_to_first_token"),
    [ITL] = QUANTILE_KEYS("inter_token_latency"),
    [STEP] = QUANTILE_KEYS("step_duration"),
    [RUNNING] = "running",
    [WAITING] = "waiting",
    [KV_USAGE] = "kv_cache_usage_ratio",
    [JOULES_PER_TOKEN] = "joules_per_token",
};

/* One model's samples. Sample n lies at n % SAMPLES, and NaN stands for "not measured". */
struct track {
    const struct model *model;
    uint64_t first, last_live; /* its first sample, and the last for which it had a producer */
    double tokens;             /* generated up to the latest sample */
    float rows[SAMPLES][COLUMNS];
};

struct history {
    uv_timer_t timer;
    struct view *view;
    uint64_t end;
    uint64_t times_ns[SAMPLES];
    float watts[SAMPLES];
    struct track *tracks[MAX_TRACKS]; /* NULL where free */
};

static double tokens_generated(const struct model *model) {
    const struct series *tokens = model->series[METRIC_GENERATED_TOKENS];
    return tokens ? tokens->value : NAN;
}

static void sample_quantiles(float *out, const struct series *series, uint64_t now_ns) {
    static const double SHARES[QUANTILES] = {0.5, 0.9, 0.99};
    /* Seen from this epoch, all but the newest CHART_SLICES slices have left the window. */
    uint64_t epoch = epoch_at(now_ns) + WINDOW_SLICES - CHART_SLICES;
    struct distribution recent = series ? histogram_recent(series->histogram, epoch) : (struct distribution){0};
    for (size_t i = 0; i < QUANTILES; i++)
        out[i] = (float)distribution_quantile(&recent, SHARES[i]);
    distribution_free(&recent);
}

static void sample_track(struct track *track, uint64_t number, uint64_t now_ns, double seconds) {
    const struct model *model = track->model;
    const struct scheduler_state *state = &model->scheduler;
    float *row = track->rows[number % SAMPLES];
    row[TOKEN_RATE] = (float)ratio(tokens_generated(model) - track->tokens, seconds);
    track->tokens = tokens_generated(model);
    sample_quantiles(&row[TTFT], model->series[METRIC_TTFT], now_ns);
    sample_quantiles(&row[ITL], model->series[METRIC_ITL], now_ns);
    sample_quantiles(&row[STEP], model->series[METRIC_STEP_DURATION], now_ns);
    row[RUNNING] = state->publishers ? (float)state->running : NAN;
    row[WAITING] = state->publishers ? (float)state->waiting : NAN;
    row[KV_USAGE] = (float)ratio((double)(state->kv_total - state->kv_free), (double)state->kv_total);
    row[JOULES_PER_TOKEN] = (float)energy_recent(model, now_ns).joules_per_token;
}

/* The model's own slot, or else a free one, or else that of the model that has been gone for longest. */
static struct track **find_slot(struct history *history, const struct model *model) {
    struct track **unused = NULL, **stalest = NULL;
    for (struct track **slot = history->tracks; slot < history->tracks + MAX_TRACKS; slot++) {
        if (*slot && (*slot)->model == model)
            return slot;
        if (!*slot && !unused)
            unused = slot;
        if (*slot && !(*slot)->model->engines && (!stalest || (*slot)->last_live < (*stalest)->last_live))
            stalest = slot;
    }
    return unused ? unused : stalest;
}

static void follow(struct history *history, const struct model *model) {
    struct track **slot = find_slot(history, model);
    if (!slot) {
        if (log_is_first("history", NULL))
            LOG(LOG_LEVEL_WARN, "too many live models to chart them all", LOG_INTEGER("limit", MAX_TRACKS));
        return;
    }
    if (!*slot)
        *slot = alloc_zeroed(sizeof **slot);
    struct track *track = *slot;
    if (track->model != model) {
        track->model = model;
        track->first = history->end;
        track->tokens = NAN; /* what it counted before now is of unknown age, and makes no rate */
    }
    track->last_live = history->end;
}

static bool is_worth_charting(const struct model *model) {
    return model->engines && (model->series[METRIC_GENERATED_TOKENS] || model->series[METRIC_STEP_DURATION] ||
                              model->series[METRIC_TTFT] || model->scheduler.publishers);
}

/* Of the GPUs that report it. */
static double total_watts(struct gpu *gpu) {
    double total = NAN;
    gpu_refresh(gpu);
    for (const struct gpu_device *device = gpu_devices(gpu); device; device = device->next) {
        double watts = series_value(device->gauges[GPU_WATTS]);
        if (!isnan(watts))
            total = isnan(total) ? watts : total + watts;
    }
    return total;
}

static void on_timer(uv_timer_t *timer) {
    struct history *history = timer->data;
    struct view *view = history->view;
    if (view->ingest->producers)
        ingest_drain(view->ingest);
    uint64_t now_ns = monotonic_ns(), number = history->end;
    double seconds = ns_to_seconds(now_ns - history->times_ns[(number + SAMPLES - 1) % SAMPLES]);
    for (const struct model *model = view->inference->models; model; model = model->hh.next)
        if (is_worth_charting(model))
            follow(history, model);
    for (struct track **slot = history->tracks; slot < history->tracks + MAX_TRACKS; slot++) {
        if (*slot && number - (*slot)->last_live >= SAMPLES) {
            free(*slot);
            *slot = NULL;
        }
        if (*slot)
            sample_track(*slot, number, now_ns, seconds);
    }
    history->times_ns[number % SAMPLES] = now_ns;
    history->watts[number % SAMPLES] = (float)total_watts(view->gpu);
    history->end++;
}

struct history *history_start(uv_loop_t *loop, struct view *view) {
    struct history *history = alloc_zeroed(sizeof *history);
    history->view = view;
    uv_timer_init(loop, &history->timer);
    history->timer.data = history;
    uv_timer_start(&history->timer, on_timer, PERIOD_MS, PERIOD_MS);
    return history;
}

static void on_closed(uv_handle_t *timer) {
    struct history *history = timer->data;
    for (size_t i = 0; i < MAX_TRACKS; i++)
        free(history->tracks[i]);
    free(history);
}

void history_stop(struct history *history) {
    uv_close((uv_handle_t *)&history->timer, on_closed);
}

uint64_t history_end(const struct history *history) {
    return history->end;
}

/* The times and the GPU come first, then one model a piece. Sampling goes on between pieces. */
struct excerpt {
    struct body body;
    const struct history *history;
    const struct filter *models;
    uint64_t first, end;
    size_t slot, models_written;
    bool begun;
};

static uint64_t oldest_kept(const struct history *history) {
    return history->end > SAMPLES ? history->end - SAMPLES : 0;
}

/* Times are kept on the monotonic clock, so that they stay in order when the wall clock is set. */
static json_t *times(const struct excerpt *excerpt) {
    json_t *array = json_array();
    double offset = unix_seconds() - ns_to_seconds(monotonic_ns());
    for (uint64_t n = excerpt->first; n < excerpt->end; n++) {
        double seconds = offset + ns_to_seconds(excerpt->history->times_ns[n % SAMPLES]);
        json_array_append_new(array, json_real(round(seconds * 1000) / 1000));
    }
    return array;
}

static json_t *gpu_columns(const struct excerpt *excerpt) {
    json_t *watts = json_array();
    for (uint64_t n = excerpt->first; n < excerpt->end; n++)
        json_array_append_new(watts, json_from_estimate(excerpt->history->watts[n % SAMPLES]));
    return json_pack("{so}", "power_watts", watts);
}

static json_t *model_columns(const struct excerpt *excerpt, const struct track *track) {
    uint64_t oldest = oldest_kept(excerpt->history);
    json_t *object = json_pack("{so so}", "model_name", json_from_text(track->model->name), "labels",
                               json_from_labels(track->model->labels, "model_name"));
    for (enum column column = 0; column < COLUMNS; column++) {
        json_t *values = json_array();
        for (uint64_t n = excerpt->first; n < excerpt->end; n++) {
            bool held = n >= track->first && n >= oldest;
            json_array_append_new(values, json_from_estimate(held ? track->rows[n % SAMPLES][column] : NAN));
        }
        json_put(object, KEYS[column], values);
    }
    return object;
}

static bool is_wanted(const struct excerpt *excerpt, const struct track *track) {
    return track && filter_matches(excerpt->models, track->model->name);
}

static bool next(struct body *body, struct buffer *out) {
    struct excerpt *excerpt = (struct excerpt *)body;
    const struct history *history = excerpt->history;
    if (!excerpt->begun) {
        excerpt->begun = true;
        if (excerpt->first < oldest_kept(history))
            excerpt->first = oldest_kept(history);
        excerpt->end = history->end;
        buffer_add_text(out, "{\"time_unix_seconds\": ");
        json_append(out, times(excerpt), JSON_ONE_LINE);
        buffer_add_text(out, ", \"gpu\": ");
        json_append(out, gpu_columns(excerpt), JSON_ONE_LINE);
        buffer_add_text(out, ", \"models\": [");
        return true;
    }
    while (excerpt->slot < MAX_TRACKS && !is_wanted(excerpt, history->tracks[excerpt->slot]))
        excerpt->slot++;
    if (excerpt->slot == MAX_TRACKS) {
        buffer_add_text(out, "]}");
        return false;
    }
    if (excerpt->models_written++)
        buffer_add_text(out, ", ");
    json_append(out, model_columns(excerpt, history->tracks[excerpt->slot++]), JSON_ONE_LINE);
    return true;
}

static void destroy(struct body *body) {
    free(body);
}

struct body *history_body(const struct history *history, uint64_t first, const struct filter *models) {
    struct excerpt *excerpt = alloc_zeroed(sizeof *excerpt);
    *excerpt = (struct excerpt){.body = {next, destroy}, .history = history, .models = models, .first = first};
    return &excerpt->body;
}
