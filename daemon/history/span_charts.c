#include "history/span_charts.h"

#include "base/array.h"
#include "format/charts.h"
#include "format/json.h"
#include "history/schema.h"

enum { REQUEST_RATE = CHART_COLUMNS, FAILURE_RATE, COLUMNS };

static const bool IS_CHARTED[FIGURE_KINDS] = {
    [FIGURE_GENERATED_TOKENS] = true, [FIGURE_TTFT] = true,         [FIGURE_ITL] = true,
    [FIGURE_STEP_DURATION] = true,    [FIGURE_RUNNING] = true,      [FIGURE_WAITING] = true,
    [FIGURE_KV_USAGE] = true,         [FIGURE_JOULES] = true,       [FIGURE_PARTS] = true,
    [FIGURE_EXPLAINED] = true,        [FIGURE_LIVE_SECONDS] = true, [FIGURE_OUTCOMES] = true,
    [FIGURE_BACKLOG] = true};

struct track {
    const struct model_sums *model;
    float (*rows)[COLUMNS];
};

struct chart {
    int64_t step_ms, first_step;
    size_t point_count, track_count;
    struct track tracks[CHART_MAX_MODELS];
};

/* Each is a multiple of every shorter period of slices. */
static int64_t round_step_ms(int64_t least_ms) {
    static const int64_t SECONDS[] = {1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600};
    const int64_t day_ms = INT64_C(86400000);
    for (size_t i = 0; i < COUNT_OF(SECONDS); i++)
        if (SECONDS[i] * 1000 >= least_ms)
            return SECONDS[i] * 1000;
    return ((least_ms - 1) / day_ms + 1) * day_ms;
}

/* Returns the step, and lists the slices for it. */
static int64_t choose_step(struct sql *sql, const struct span_query *query, int64_t length_ms, struct buffer *slices) {
    for (int64_t least_ms = length_ms / (int64_t)query->points;;) {
        int64_t step_ms = round_step_ms(least_ms);
        slices->size = 0;
        span_cover(sql, query, step_ms, slices);
        ARRAY_EACH(struct slice, slice, *slices) {
            if (slice->end_ms - slice->start_ms > step_ms && PERIODS[slice->level] * 1000 > least_ms)
                least_ms = PERIODS[slice->level] * 1000;
        }
        if (least_ms <= step_ms)
            return step_ms;
    }
}

static float mean_of(const struct model_sums *model, enum figure_kind kind) {
    return (float)moments_mean(&model_sums_get(model, kind, "")->moments);
}

static void fill_row(float *row, const struct model_sums *model) {
    double explained = model_sums_total(model, FIGURE_EXPLAINED);
    double joules = model->by_kind[FIGURE_JOULES] ? model_sums_total(model, FIGURE_JOULES) : NAN;
    row[CHART_TOKEN_RATE] = (float)model_sums_rate(model, RATED_TOKENS);
    charts_put_quantiles(&row[CHART_TTFT], model_sums_get(model, FIGURE_TTFT, ""));
    charts_put_quantiles(&row[CHART_ITL], model_sums_get(model, FIGURE_ITL, ""));
    charts_put_quantiles(&row[CHART_STEP], model_sums_get(model, FIGURE_STEP_DURATION, ""));
    row[CHART_RUNNING] = mean_of(model, FIGURE_RUNNING);
    row[CHART_WAITING] = mean_of(model, FIGURE_WAITING);
    row[CHART_KV_USAGE] = mean_of(model, FIGURE_KV_USAGE);
    row[CHART_JOULES_PER_TOKEN] = (float)ratio(joules, model_sums_total(model, FIGURE_GENERATED_TOKENS));
    for (enum part part = 0; part < PART_COUNT; part++)
        row[CHART_PARTS + part] =
            (float)ratio(model_sums_get(model, FIGURE_PARTS, PART_NAMES[part])->moments.sum, explained);
    row[REQUEST_RATE] = (float)model_sums_rate(model, RATED_REQUESTS);
    row[FAILURE_RATE] = (float)model_sums_rate(model, RATED_FAILED);
}

static void add_tracks(struct chart *chart, const struct span_sums *sums) {
    for (const struct model_sums *model = sums->models; model; model = model->hh.next) {
        if (!model_sums_is_shown(model) || chart->track_count == CHART_MAX_MODELS)
            continue;
        struct track *track = &chart->tracks[chart->track_count++];
        *track = (struct track){model, alloc_zeroed(chart->point_count * sizeof *track->rows)};
        for (size_t point = 0; point < chart->point_count; point++)
            for (size_t column = 0; column < COLUMNS; column++)
                track->rows[point][column] = NAN;
    }
}

static void fill_point(struct chart *chart, uint64_t point, const struct span_sums *sums) {
    for (size_t i = 0; i < chart->track_count && point < chart->point_count; i++) {
        const struct model_sums *model;
        HASH_FIND(hh, sums->models, &chart->tracks[i].model->id, sizeof model->id, model);
        if (model)
            fill_row(chart->tracks[i].rows[point], model);
    }
}

static void fill(struct chart *chart, struct lookup *lookup, const struct filter *models, const struct buffer *list) {
    const struct slice *slices = ARRAY_ITEMS(struct slice, *list);
    size_t count = ARRAY_COUNT(struct slice, *list);
    for (size_t i = 0; i < count && !lookup->sql.failure;) {
        struct span_sums sums = {0};
        int64_t step = slices[i].start_ms / chart->step_ms;
        for (; i < count && slices[i].start_ms / chart->step_ms == step; i++)
            span_sums_add(&sums, lookup, &slices[i], models, IS_CHARTED);
        if (!lookup->sql.failure)
            fill_point(chart, (uint64_t)(step - chart->first_step), &sums);
        span_sums_free(&sums);
    }
}

static json_t *track_json(const struct chart *chart, const struct track *track) {
    const char *labels = track->model->stored->labels;
    json_t *object = json_pack("{so so}", "model_name", json_from_text(labels_find(labels, "model_name")), "labels",
                               json_from_labels(labels, "model_name"));
    for (size_t column = 0; column < COLUMNS; column++) {
        json_t *values = json_array();
        for (size_t point = 0; point < chart->point_count; point++)
            json_array_append_new(values, json_from_estimate(track->rows[point][column]));
        if (column < CHART_COLUMNS)
            charts_put_column(object, (enum chart_column)column, values);
        else
            json_put(object, column == REQUEST_RATE ? "requests_per_second" : "failed_per_second", values);
    }
    return object;
}

void span_charts_write(struct lookup *lookup, const struct span_query *query, const struct span_sums *sums,
                       int64_t from_ms, int64_t to_ms, struct buffer *out) {
    struct buffer slices = {0};
    struct chart chart = {.step_ms = choose_step(&lookup->sql, query, to_ms - from_ms, &slices)};
    chart.first_step = from_ms / chart.step_ms;
    chart.point_count = to_ms > from_ms ? (size_t)((to_ms - 1) / chart.step_ms - chart.first_step + 1) : 0;
    add_tracks(&chart, sums);
    fill(&chart, lookup, &query->models, &slices);
    buffer_free(&slices);

    long long step_seconds = chart.step_ms / 1000;
    buffer_printf(out, "{\"step_seconds\": %lld, \"time_unix_seconds\": [", step_seconds);
    for (size_t point = 0; point < chart.point_count; point++)
        buffer_printf(out, "%s%lld", point ? ", " : "", (chart.first_step + (long long)point) * step_seconds);
    buffer_add_text(out, "], \"models\": [");
    for (size_t i = 0; i < chart.track_count; i++) {
        buffer_add_text(out, i ? ", " : "");
        json_append(out, track_json(&chart, &chart.tracks[i]), JSON_ONE_LINE);
        free(chart.tracks[i].rows);
    }
    buffer_add_text(out, "]}");
}
