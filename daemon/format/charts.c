#include "format/charts.h"

#include "format/json.h"

#define QUANTILE_KEYS(name) name "_p50_seconds", name "_p90_seconds", name "_p99_seconds"
static const char *const KEYS[CHART_PARTS] = {
    [CHART_TOKEN_RATE] = "tokens_per_second",
    [CHART_TTFT] = QUANTILE_KEYS("time_to_first_token"),
    [CHART_ITL] = QUANTILE_KEYS("inter_token_latency"),
    [CHART_STEP] = QUANTILE_KEYS("step_duration"),
    [CHART_RUNNING] = "running",
    [CHART_WAITING] = "waiting",
    [CHART_KV_USAGE] = "kv_cache_usage_ratio",
    [CHART_JOULES_PER_TOKEN] = "joules_per_token",
};

/* The times and the GPU come first, then one model a piece. Sampling goes on between pieces. */
struct excerpt {
    struct body body;
    const struct charts *charts;
    const struct models *models;
    const struct filter *filter;
    uint64_t first, end;
    size_t slot, models_written;
    bool begun;
};

/* Times are kept on the monotonic clock, so that they stay in order when the wall clock is set. */
static json_t *times(const struct excerpt *excerpt) {
    json_t *array = json_array();
    double offset = unix_seconds() - ns_to_seconds(monotonic_ns());
    for (uint64_t n = excerpt->first; n < excerpt->end; n++) {
        double seconds = offset + ns_to_seconds(excerpt->charts->times_ns[n % CHART_SAMPLES]);
        json_array_append_new(array, json_real(round(seconds * 1000) / 1000));
    }
    return array;
}

static json_t *gpu_columns(const struct excerpt *excerpt) {
    json_t *watts = json_array();
    for (uint64_t n = excerpt->first; n < excerpt->end; n++)
        json_array_append_new(watts, json_from_estimate(excerpt->charts->watts[n % CHART_SAMPLES]));
    return json_pack("{so}", "power_watts", watts);
}

void charts_put_column(json_t *object, enum chart_column column, json_t *values) {
    char key[48];
    if (column >= CHART_PARTS)
        snprintf(key, sizeof key, "time_in_%s_seconds", PART_NAMES[column - CHART_PARTS]);
    json_put(object, column >= CHART_PARTS ? key : KEYS[column], values);
}

static json_t *model_columns(const struct excerpt *excerpt, const struct chart_track *track) {
    const struct model *model = model_by_id(excerpt->models, track->model_id);
    uint64_t oldest = charts_oldest(excerpt->charts);
    json_t *object = json_pack("{so so}", "model_name", json_from_text(model->name), "labels",
                               json_from_labels(model->labels, "model_name"));
    for (enum chart_column column = 0; column < CHART_COLUMNS; column++) {
        json_t *values = json_array();
        for (uint64_t n = excerpt->first; n < excerpt->end; n++) {
            bool held = n >= track->first && n >= oldest;
            json_array_append_new(values, json_from_estimate(held ? track->rows[n % CHART_SAMPLES][column] : NAN));
        }
        charts_put_column(object, column, values);
    }
    return object;
}

static bool is_wanted(const struct excerpt *excerpt, const struct chart_track *track) {
    const struct model *model = track ? model_by_id(excerpt->models, track->model_id) : NULL;
    return model && filter_matches(excerpt->filter, model->name);
}

static bool next(struct body *body, struct buffer *out) {
    struct excerpt *excerpt = (struct excerpt *)body;
    const struct charts *charts = excerpt->charts;
    if (!excerpt->begun) {
        excerpt->begun = true;
        if (excerpt->first < charts_oldest(charts))
            excerpt->first = charts_oldest(charts);
        excerpt->end = charts->end;
        buffer_add_text(out, "{\"time_unix_seconds\": ");
        json_append(out, times(excerpt), JSON_ONE_LINE);
        buffer_add_text(out, ", \"gpu\": ");
        json_append(out, gpu_columns(excerpt), JSON_ONE_LINE);
        buffer_add_text(out, ", \"models\": [");
        return true;
    }
    while (excerpt->slot < CHART_MAX_MODELS && !is_wanted(excerpt, charts->tracks[excerpt->slot]))
        excerpt->slot++;
    if (excerpt->slot == CHART_MAX_MODELS) {
        buffer_add_text(out, "]}");
        return false;
    }
    if (excerpt->models_written++)
        buffer_add_text(out, ", ");
    json_append(out, model_columns(excerpt, charts->tracks[excerpt->slot++]), JSON_ONE_LINE);
    return true;
}

static void destroy(struct body *body) {
    free(body);
}

struct body *charts_body(const struct view *view, uint64_t first, const struct filter *models) {
    struct excerpt *excerpt = alloc_zeroed(sizeof *excerpt);
    *excerpt = (struct excerpt){
        .body = {next, destroy}, .charts = view->charts, .models = view->models, .filter = models, .first = first};
    return &excerpt->body;
}
