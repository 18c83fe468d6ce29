#include "cli/top_headline.h"

#include "base/alloc.h"
#include "cli/charts.h"
#include "cli/styled.h"

enum { NARROWEST = 8, WIDEST = 30, GAP = 2 };

static const struct tile {
    const char *title, *path;
    const char *(*write)(double value);
    double ceiling;
} TILES[] = {
    {"tokens/s", "tokens_per_second", figure_number, 0},
    {"TTFT p99", "requests.time_to_first_token.last_60s.p99_seconds", figure_seconds, 0},
    {"ITL p99", "requests.inter_token_latency.last_60s.p99_seconds", figure_seconds, 0},
    {"waiting", "scheduler.waiting", figure_number, 0},
    {"KV cache", "scheduler.kv_cache_usage_ratio", figure_percent, 1},
    {"accepted", "acceptance_rate", figure_percent, 1},
    {"J/token", "energy.last_60s.joules_per_token", figure_number, 0},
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
    double made = tokens - value_in(last, TOKENS), seconds = uptime - value_in(last, UPTIME);
    for (size_t i = 0; i < COUNT_OF(TILES); i++)
        append(point, i == TOKEN_RATE && made >= 0 && seconds > 0 ? made / seconds : number_at(model, TILES[i].path));
    append(point, tokens);
    append(point, uptime);
    return point;
}

void headline_record(json_t *history, const json_t *snapshot) {
    const char *name;
    json_t *points, *model;
    size_t i;
    /* Every model gets a gap, which those that are present then fill. */
    json_object_foreach(history, name, points) {
        json_array_append_new(points, json_null());
        if (json_array_size(points) > WIDEST)
            json_array_remove(points, 0);
    }
    json_array_foreach(json_at(snapshot, "models"), i, model) {
        name = model_text(model);
        if (!json_object_get(history, name))
            json_object_set_new(history, name, json_pack("[n]"));
        points = json_object_get(history, name);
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

const char *headline_text(const json_t *history, const json_t *model, int width) {
    const json_t *points = json_object_get(history, model_text(model));
    double live_rate = value_in(json_array_get(points, json_array_size(points) - 1), TOKEN_RATE);
    size_t tiles[COUNT_OF(TILES)];
    int count = 0;
    for (size_t tile = 0; tile < COUNT_OF(TILES); tile++)
        if (is_measured(model, points, tile))
            tiles[count++] = tile;
    if (!count)
        return "";
    /* When they need several rows, the rows are made even. */
    int most = (int)fmax((width + GAP) / (double)(NARROWEST + GAP), 1), rows = (count + most - 1) / most;
    int across = (count + rows - 1) / rows, each = (int)fmin(fmax((width + GAP) / (double)across - GAP, 1), WIDEST);
    struct buffer out = {0};
    for (int first = 0; first < count; first += across) {
        for (int line = 0; line < (points ? 3 : 2); line++) {
            for (int i = first; i < count && i < first + across; i++) {
                const struct tile *tile = &TILES[tiles[i]];
                double value = tiles[i] == TOKEN_RATE && !isnan(live_rate) ? live_rate : number_at(model, tile->path);
                const char *text = line == 0   ? textf(DIM "%s", tile->title)
                                   : line == 1 ? textf(BOLD "%s", tile->write(value))
                                               : sparkline(points, tiles[i], each);
                buffer_printf(&out, "%*s%s" PLAIN, i > first ? GAP : 0, "", fitted(text, each));
            }
            buffer_add_char(&out, '\n');
        }
    }
    return textf("%s\n", scratch_take(&out));
}
