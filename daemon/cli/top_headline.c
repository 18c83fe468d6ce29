#include "cli/top_headline.h"

#include "base/alloc.h"
#include "cli/charts.h"
#include "cli/snapshot.h"
#include "cli/styled.h"

enum { NARROWEST = 8, WIDEST = 30, GAP = 2 };

#define TTFT "requests.time_to_first_token.last_60s"
#define ITL "requests.inter_token_latency.last_60s"

static const struct tile {
    const char *title;
    const char *path;
    const char *(*write)(double value);
    double ceiling;
    const char *summary; /* for a quantile, the path of the summary that it is in */
} TILES[] = {
    {"tokens/s", "tokens_per_second", figure_number, 0, NULL},
    {"TTFT p99", TTFT ".p99_seconds", figure_seconds, 0, TTFT},
    {"ITL p99", ITL ".p99_seconds", figure_seconds, 0, ITL},
    {"waiting", "scheduler.waiting", figure_number, 0, NULL},
    {"KV cache", "scheduler.kv_cache_usage_ratio", figure_percent, 1, NULL},
    {"accepted", "acceptance_rate", figure_percent, 1, NULL},
    {"J/token", "energy.last_60s.joules_per_token", figure_number, 0, NULL},
};

/* A point is an array: a value for each tile, then what the next point's rate needs. */
enum { TOKEN_RATE = 0, TOKENS = COUNT_OF(TILES), UPTIME };

static double value_in(const json_t *point, size_t index) {
    const json_t *value = json_array_get(point, index);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static void append(json_t *point, double value) {
    json_array_append_new(point, isfinite(value) ? json_real(value) : json_null());
}

/* The snapshot's token rate is a minute's average, which would hide a sudden stop. */
static json_t *make_point(const json_t *model, double uptime, const json_t *last) {
    json_t *point = json_array();
    double tokens = number_at(model, "generated_tokens");
    double made = tokens - value_in(last, TOKENS);
    double seconds = uptime - value_in(last, UPTIME);
    for (size_t i = 0; i < COUNT_OF(TILES); i++)
        append(point, i == TOKEN_RATE && made >= 0 && seconds > 0 ? made / seconds : number_at(model, TILES[i].path));
    append(point, tokens);
    append(point, uptime);
    return point;
}

void headline_record(json_t *trends, const json_t *snapshot) {
    const char *name;
    json_t *points;
    json_t *model;
    size_t i;
    /* Every model gets a gap, which those that are present then fill. */
    json_object_foreach(trends, name, points) {
        json_array_append_new(points, json_null());
        if (json_array_size(points) > WIDEST)
            json_array_remove(points, 0);
    }
    json_array_foreach(json_at(snapshot, "models"), i, model) {
        name = model_text(model);
        if (!json_object_get(trends, name))
            json_object_set_new(trends, name, json_pack("[n]"));
        points = json_object_get(trends, name);
        size_t end = json_array_size(points) - 1;
        json_array_set_new(
            points, end,
            make_point(model, number_at(snapshot, "daemon.uptime_seconds"), json_array_get(points, end - 1)));
    }
}

static const char *sparkline(const json_t *points, size_t tile, int width) {
    double values[WIDEST];
    for (size_t i = 0; i < json_array_size(points); i++)
        values[i] = value_in(json_array_get(points, i), tile);
    return chart_sparkline(values, json_array_size(points), TILES[tile].ceiling, width);
}

static bool is_measured(const json_t *model, const json_t *points, size_t tile) {
    bool measured = json_at(model, TILES[tile].path) != NULL;
    for (size_t i = 0; i < json_array_size(points); i++)
        measured |= !isnan(value_in(json_array_get(points, i), tile));
    return measured;
}

static const char *value_text(const json_t *model, const json_t *points, size_t index) {
    const struct tile *tile = &TILES[index];
    double live_rate = value_in(json_array_get(points, json_array_size(points) - 1), TOKEN_RATE);
    bool is_live = index == TOKEN_RATE && !isnan(live_rate);
    const char *figure = tile->write(is_live ? live_rate : number_at(model, tile->path));
    if (index == TOKEN_RATE)
        return textf("%s%s", estimate_mark(model), figure);
    return tile->summary ? figure_quantile(json_at(model, tile->summary), figure) : figure;
}

/* A tile's lines are its title, its value and its sparkline. */
static const char *tile_line(const json_t *model, const json_t *points, size_t tile, int line, int width) {
    if (line == 0)
        return textf(DIM "%s", TILES[tile].title);
    if (line == 1)
        return textf(BOLD "%s", value_text(model, points, tile));
    return sparkline(points, tile, width);
}

const char *headline_text(const json_t *trends, const json_t *model, int width) {
    if (unknown_model_text(model))
        return textf("%s\n", wrapped(DIM, unknown_model_text(model), width));
    const json_t *points = json_object_get(trends, model_text(model));
    size_t tiles[COUNT_OF(TILES)];
    int count = 0;
    for (size_t tile = 0; tile < COUNT_OF(TILES); tile++)
        if (is_measured(model, points, tile))
            tiles[count++] = tile;
    if (!count)
        return "";
    /* When they need several rows, the rows are made even. */
    int most = (int)fmax((width + GAP) / (double)(NARROWEST + GAP), 1);
    int rows = (count + most - 1) / most;
    int across = (count + rows - 1) / rows;
    int each = (int)fmin(fmax((width + GAP) / (double)across - GAP, 1), WIDEST);
    struct buffer out = {0};
    for (int first = 0; first < count; first += across) {
        for (int line = 0; line < (points ? 3 : 2); line++) {
            for (int i = first; i < count && i < first + across; i++) {
                const char *text = tile_line(model, points, tiles[i], line, each);
                buffer_printf(&out, "%*s%s" PLAIN, i > first ? GAP : 0, "", fitted(text, each));
            }
            buffer_add_char(&out, '\n');
        }
    }
    return textf("%s\n", scratch_take(&out));
}
